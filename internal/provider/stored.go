package provider

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// storedModel is the attribute `stored`: which record the state stands for, and
// where it is. It is not private state, which a tainted object's Delete lacks.
type storedModel struct {
	Location types.String
	Lineage  types.String
	Serial   types.Int64
	Checksum types.String
	Settings types.Object
}

func storedAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		Computed:            true,
		MarkdownDescription: "Which record the state stands for, and where it is kept. None of it is secret.",
		Attributes: map[string]schema.Attribute{
			"location": result("The store: its back end, path or account and region, and name prefix."),
			"lineage":  result("A random id that all generations of one identity share."),
			"serial":   schema.Int64Attribute{Computed: true, MarkdownDescription: "A number that rises with every change to the record."},
			"checksum": result("The record's checksum. It is unknown in a plan that changes the record."),
			"settings": settingsAttribute(),
		},
	}
}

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

var (
	settingsTypes = map[string]attr.Type{
		"kms_key_id":      types.StringType,
		"tags":            types.MapType{ElemType: types.StringType},
		"replica_regions": types.SetType{ElemType: types.StringType},
	}
	storedTypes = map[string]attr.Type{
		"location": types.StringType, "lineage": types.StringType, "serial": types.Int64Type, "checksum": types.StringType,
		"settings": types.ObjectType{AttrTypes: settingsTypes},
	}
)

// settingsValue is unknown for nil. What is empty is null, so that equal
// settings have one spelling.
func settingsValue(s *store.Settings) types.Object {
	if s == nil {
		return types.ObjectUnknown(settingsTypes)
	}
	tags, regions := types.MapNull(types.StringType), types.SetNull(types.StringType)
	if len(s.Tags) > 0 {
		tags = mapValue(s.Tags)
	}
	if len(s.ReplicaRegions) > 0 {
		regions = types.SetValueMust(types.StringType, stringValues(s.ReplicaRegions))
	}
	return types.ObjectValueMust(settingsTypes, map[string]attr.Value{
		"kms_key_id": optionalValue(s.KMSKeyID), "tags": tags, "replica_regions": regions,
	})
}

func settingsOf(key types.String, tags types.Map, regions types.Set) store.Settings {
	s := store.Settings{KMSKeyID: key.ValueString(), Tags: map[string]string{}, ReplicaRegions: stringsOf[string](regions.Elements())}
	for name, value := range tags.Elements() {
		s.Tags[name] = stringOf(value)
	}
	return s
}

// recordedSettings undoes settingsValue.
func recordedSettings(value types.Object) store.Settings {
	attributes := value.Attributes()
	key, _ := attributes["kms_key_id"].(types.String)
	tags, _ := attributes["tags"].(types.Map)
	regions, _ := attributes["replica_regions"].(types.Set)
	return settingsOf(key, tags, regions)
}

// dropsSettings reports whether going from old to next takes something off a secret.
func dropsSettings(old, next store.Settings) bool {
	return old.KMSKeyID != "" && next.KMSKeyID == "" ||
		len(without(slices.Collect(maps.Keys(old.Tags)), slices.Collect(maps.Keys(next.Tags))...)) > 0 ||
		len(without(old.ReplicaRegions, next.ReplicaRegions...)) > 0
}

func storedOf(value types.Object) storedModel {
	attributes := value.Attributes()
	var s storedModel
	s.Location, _ = attributes["location"].(types.String)
	s.Lineage, _ = attributes["lineage"].(types.String)
	s.Serial, _ = attributes["serial"].(types.Int64)
	s.Checksum, _ = attributes["checksum"].(types.String)
	s.Settings, _ = attributes["settings"].(types.Object)
	return s
}

func (s storedModel) value() types.Object {
	return types.ObjectValueMust(storedTypes, map[string]attr.Value{
		"location": s.Location, "lineage": s.Lineage, "serial": s.Serial, "checksum": s.Checksum, "settings": s.Settings,
	})
}
