package provider

import (
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

func intValue(n int) types.Int64 { return types.Int64Value(int64(n)) }

func intOf(value types.Int64) int { return int(value.ValueInt64()) }

func timeValue(t time.Time) types.String { return types.StringValue(t.UTC().Format(time.RFC3339)) }

// optionalValue is null for the empty string.
func optionalValue(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

func mapValue[K ~string](texts map[K]string) types.Map {
	elements := make(map[string]attr.Value, len(texts))
	for key, text := range texts {
		elements[string(key)] = types.StringValue(text)
	}
	return types.MapValueMust(types.StringType, elements)
}

func stringValues(texts []string) []attr.Value {
	elements := make([]attr.Value, len(texts))
	for i, text := range texts {
		elements[i] = types.StringValue(text)
	}
	return elements
}

// stringOf is empty for anything but a known string.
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

func filesValue(files []distro.File) types.Map {
	contents := make(map[string]string, len(files))
	for _, file := range files {
		contents[file.Path] = file.Content.Reveal()
	}
	return mapValue(contents)
}

// attributesOf returns the attributes of an object, and none of a null one.
func attributesOf(object tftypes.Value) map[string]tftypes.Value {
	var attributes map[string]tftypes.Value
	_ = object.As(&attributes) // a configuration, plan or state is an object
	return attributes
}

// unknownArguments returns the sorted names of the arguments that are not wholly known.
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

func without(names []string, drop ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(drop, name) })
}
