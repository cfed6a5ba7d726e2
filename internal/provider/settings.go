package provider

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// settingsTypes has the provider's arguments that make up store.Settings. They
// have the same names in a resource's stored.settings.
var settingsTypes = map[string]attr.Type{
	"kms_key_id":      types.StringType,
	"tags":            types.MapType{ElemType: types.StringType},
	"replica_regions": types.SetType{ElemType: types.StringType},
}

func settingNames() []string { return slices.Collect(maps.Keys(settingsTypes)) }

// settingsAttribute records the provider's settings in a resource's state, so
// that a plan sees a change to them without asking the store.
func settingsAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		Computed:            true,
		MarkdownDescription: "The provider's settings, as last applied to the secrets.",
		Attributes: map[string]schema.Attribute{
			"kms_key_id":      result("The KMS key."),
			"tags":            mapResult("The tags."),
			"replica_regions": schema.SetAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The replicas' regions."},
		},
	}
}

// settingsValue is unknown for nil. An empty setting becomes null, so that equal
// settings always give equal values.
func settingsValue(s *store.Settings) types.Object {
	if s == nil {
		return types.ObjectUnknown(settingsTypes)
	}
	tags := types.MapNull(types.StringType)
	if len(s.Tags) > 0 {
		tags = mapValue(s.Tags)
	}
	return types.ObjectValueMust(settingsTypes, map[string]attr.Value{
		"kms_key_id":      optionalValue(s.KMSKeyID),
		"tags":            tags,
		"replica_regions": setValue(s.ReplicaRegions),
	})
}

// noSettings is the value for a secret to which none have been applied.
func noSettings() types.Object { return settingsValue(&store.Settings{}) }

func settingsOf(key types.String, tags types.Map, regions types.Set) store.Settings {
	s := store.Settings{
		KMSKeyID:       key.ValueString(),
		Tags:           map[string]string{},
		ReplicaRegions: stringsOf[string](regions.Elements()),
	}
	for name, value := range tags.Elements() {
		s.Tags[name] = stringOf(value)
	}
	return s
}

// recordedSettings is the inverse of settingsValue.
func recordedSettings(value types.Object) store.Settings {
	attributes := value.Attributes()
	key, _ := attributes["kms_key_id"].(types.String)
	tags, _ := attributes["tags"].(types.Map)
	regions, _ := attributes["replica_regions"].(types.Set)
	return settingsOf(key, tags, regions)
}

// dropsSettings reports whether going from old to next removes something from a secret.
func dropsSettings(old, next store.Settings) bool {
	for name := range old.Tags {
		if _, kept := next.Tags[name]; !kept {
			return true
		}
	}
	dropsKey := old.KMSKeyID != "" && next.KMSKeyID == ""
	dropsReplica := len(without(old.ReplicaRegions, next.ReplicaRegions...)) > 0
	return dropsKey || dropsReplica
}
