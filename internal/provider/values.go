package provider

import (
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// In this file, xValue converts from Go to Terraform, and xOf converts back. An
// xOf function returns Go's zero value for a value that is null or unknown.

func intValue(n int) types.Int64 { return types.Int64Value(int64(n)) }

func timeValue(t time.Time) types.String { return types.StringValue(t.UTC().Format(time.RFC3339)) }

// optionalValue is null for the empty string.
func optionalValue(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

func stringValues[T ~string](texts []T) []attr.Value {
	elements := make([]attr.Value, len(texts))
	for i, text := range texts {
		elements[i] = types.StringValue(string(text))
	}
	return elements
}

// setValue is null for no items.
func setValue[T ~string](items []T) types.Set {
	if len(items) == 0 {
		return types.SetNull(types.StringType)
	}
	return types.SetValueMust(types.StringType, stringValues(items))
}

func mapValue[K ~string](texts map[K]string) types.Map {
	elements := make(map[string]attr.Value, len(texts))
	for key, text := range texts {
		elements[string(key)] = types.StringValue(text)
	}
	return types.MapValueMust(types.StringType, elements)
}

// filesValue maps each file's path to its content.
func filesValue(files []distro.File) types.Map {
	contents := make(map[string]string, len(files))
	for _, file := range files {
		contents[file.Path] = file.Content.Reveal()
	}
	return mapValue(contents)
}

func intOf(value attr.Value) int {
	number, _ := value.(types.Int64)
	return int(number.ValueInt64())
}

func stringOf(value attr.Value) string {
	text, _ := value.(types.String)
	return text.ValueString()
}

func stringsOf[T ~string](elements []attr.Value) []T {
	var texts []T
	for _, element := range elements {
		texts = append(texts, T(stringOf(element)))
	}
	return texts
}

// durationOf takes an argument that has passed validDuration.
func durationOf(value attr.Value) time.Duration {
	duration, _ := pki.ParseDuration(stringOf(value))
	return duration
}

// secretOf takes a write-only argument, as it is in the configuration.
func secretOf(value tftypes.Value) pki.Secret {
	if value.Type() == nil {
		return pki.Secret{}
	}
	var text string
	if err := value.As(&text); err != nil {
		return pki.Secret{}
	}
	return pki.NewSecret(text)
}

// attributesOf takes an object, such as a configuration, a plan or a state.
func attributesOf(object tftypes.Value) map[string]tftypes.Value {
	var attributes map[string]tftypes.Value
	_ = object.As(&attributes)
	return attributes
}

// unknownArguments returns the sorted names of the arguments that are not fully known.
func unknownArguments(config tftypes.Value) []string {
	var names []string
	for name, value := range attributesOf(config) {
		if !value.IsFullyKnown() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// without returns a copy of names that has none of drop.
func without(names []string, drop ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(drop, name) })
}
