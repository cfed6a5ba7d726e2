package provider

import (
	"encoding/base64"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// recordModel is the attributes in which every resource remembers its record.
type recordModel struct {
	KeepKeys  types.Bool   `tfsdk:"keep_keys_in_state"`
	SecretARN types.String `tfsdk:"secret_arn"`
	InSync    types.Bool   `tfsdk:"in_sync"`
	Stored    types.Object `tfsdk:"stored"`
	// Record is base64, because Terraform normalises the Unicode of a string.
	Record types.String `tfsdk:"record"`
}

// setRecord remembers a record, on the assumption that the store has it.
func (m *recordModel) setRecord(record ledger.Copy, arn string, settings types.Object) {
	encoded := base64.StdEncoding.EncodeToString([]byte(record.Data.Reveal()))
	m.InSync = types.BoolValue(true)
	m.SecretARN = optionalValue(arn)
	m.Record = m.secret(types.StringValue(encoded))
	m.Stored = storedModel{
		Location: types.StringValue(record.Location),
		Lineage:  types.StringValue(record.Lineage),
		Serial:   intValue(record.Serial),
		Checksum: types.StringValue(record.Checksum),
		Versions: versionsValue(record.Versions),
		Settings: settings,
	}.value()
}

// markRecordUnknown plans for a record that the apply will store.
func (m *recordModel) markRecordUnknown() {
	m.InSync = types.BoolValue(true)
	m.SecretARN = types.StringUnknown()
	m.Record = m.secret(types.StringUnknown())
	m.Stored = types.ObjectUnknown(storedTypes)
}

// recordCopy returns the record that setRecord was given.
func (m *recordModel) recordCopy() (*ledger.Copy, error) {
	data, err := base64.StdEncoding.DecodeString(m.Record.ValueString())
	if err != nil {
		return nil, fmt.Errorf("the state's copy of the record is damaged (%w); "+
			"run `terraform state rm` on this resource and apply, to adopt the stored one", err)
	}
	stored := storedOf(m.Stored)
	return &ledger.Copy{
		Stamp: identity.Stamp{
			Mark:     identity.Mark{Lineage: stored.Lineage.ValueString(), Serial: intOf(stored.Serial)},
			Checksum: stored.Checksum.ValueString(),
		},
		Location: stored.Location.ValueString(),
		Data:     pki.NewSecret(string(data)),
		Versions: versionsOf(stored.Versions),
		KMSKeyID: recordedSettings(stored.Settings).KMSKeyID,
	}, nil
}

func (m *recordModel) serial() int { return intOf(storedOf(m.Stored).Serial) }

func versionsValue(versions ledger.Versions) types.Map {
	if versions == nil {
		return types.MapNull(types.StringType)
	}
	texts := map[identity.Kind]string{}
	for kind, version := range versions {
		texts[kind] = string(version)
	}
	return mapValue(texts)
}

// keepVersions makes versions the model's, unless they are null or unknown.
func (m *recordModel) keepVersions(versions types.Map) {
	if versions.IsNull() || versions.IsUnknown() {
		return
	}
	stored := storedOf(m.Stored)
	stored.Versions = versions
	m.Stored = stored.value()
}

func versionsOf(value types.Map) ledger.Versions {
	if value.IsNull() {
		return nil
	}
	versions := ledger.Versions{}
	for kind, version := range value.Elements() {
		versions[identity.Kind(kind)] = store.Version(stringOf(version))
	}
	return versions
}

// appliedSettings returns the provider's settings as last applied to the secrets.
func (m *recordModel) appliedSettings() types.Object { return storedOf(m.Stored).Settings }

// secret returns text if the state may hold keys, and otherwise null.
func (m *recordModel) secret(text types.String) types.String {
	if m.KeepKeys.Equal(types.BoolValue(false)) {
		return types.StringNull()
	}
	return text
}

// secretFiles returns files if the state may hold keys, and otherwise null.
func (m *recordModel) secretFiles(files []distro.File) types.Map {
	if !m.KeepKeys.ValueBool() {
		return types.MapNull(types.StringType)
	}
	return filesValue(files)
}

// unknownSecretFiles is secretFiles for keys that are yet to be made.
func (m *recordModel) unknownSecretFiles() types.Map {
	if !m.KeepKeys.ValueBool() {
		return types.MapNull(types.StringType)
	}
	return types.MapUnknown(types.StringType)
}

// storedModel is the attribute "stored": which record the state stands for, and
// where it is. It cannot be private state, because Terraform does not give that
// to the Delete of a tainted object.
type storedModel struct {
	Location types.String
	Lineage  types.String
	Serial   types.Int64
	Checksum types.String
	Versions types.Map
	Settings types.Object
}

func storedAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		Computed:            true,
		MarkdownDescription: "Which record the state stands for, and where it is kept. None of it is secret.",
		Attributes: map[string]schema.Attribute{
			"location": result("The store: its back end, its path or its account and region, and its name prefix."),
			"lineage":  result("A random id that all generations of one identity share."),
			"serial":   schema.Int64Attribute{Computed: true, MarkdownDescription: "A number that rises with every change to the record."},
			"checksum": result("The record's checksum. It is unknown in a plan that changes the record."),
			"versions": mapResult("The store's version of each secret, as last seen to hold the record. A plan that reads no keys compares them."),
			"settings": settingsAttribute(),
		},
	}
}

var storedTypes = map[string]attr.Type{
	"location": types.StringType,
	"lineage":  types.StringType,
	"serial":   types.Int64Type,
	"checksum": types.StringType,
	"versions": types.MapType{ElemType: types.StringType},
	"settings": types.ObjectType{AttrTypes: settingsTypes},
}

// storedOf has only null fields if value is null or unknown.
func storedOf(value types.Object) storedModel {
	attributes := value.Attributes()
	var s storedModel
	s.Location, _ = attributes["location"].(types.String)
	s.Lineage, _ = attributes["lineage"].(types.String)
	s.Serial, _ = attributes["serial"].(types.Int64)
	s.Checksum, _ = attributes["checksum"].(types.String)
	s.Versions, _ = attributes["versions"].(types.Map)
	s.Settings, _ = attributes["settings"].(types.Object)
	return s
}

// unknownButLineage plans for another record of the same identity. What waits for
// the lineage, as a kubeconfig does, can then still be planned.
func (s storedModel) unknownButLineage() types.Object {
	return storedModel{
		Location: types.StringUnknown(),
		Lineage:  s.Lineage,
		Serial:   types.Int64Unknown(),
		Checksum: types.StringUnknown(),
		Versions: types.MapUnknown(types.StringType),
		Settings: types.ObjectUnknown(settingsTypes),
	}.value()
}

func (s storedModel) value() types.Object {
	return types.ObjectValueMust(storedTypes, map[string]attr.Value{
		"location": s.Location,
		"lineage":  s.Lineage,
		"serial":   s.Serial,
		"checksum": s.Checksum,
		"versions": s.Versions,
		"settings": s.Settings,
	})
}
