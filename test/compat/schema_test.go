package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
)

func TestReleasedSchemaRemains(t *testing.T) {
	t.Parallel()
	today := readSchema(t)
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(today)) {
		fmt.Fprintln(&lines, name, today[name])
	}
	recording.Keep(t, "schema", recording.Snapshot{"schema": lines.String()}, nil)

	released := outline{}
	for line := range strings.Lines(recording.Load(t, "schema", nil)["schema"]) {
		name, marks, _ := strings.Cut(strings.TrimSpace(line), " ")
		released[name] = marks
		if today[name] != marks {
			t.Errorf("%s was %q, and is %q", name, marks, today[name])
		}
	}
	for name, marks := range today {
		added := released[name] == "" && released[path.Dir(name)] != ""
		if added && strings.Contains(marks, " required") {
			t.Errorf("%s is new and required, so configurations that lack it fail", name)
		}
	}
}

// An outline has the type and marks of everything in a schema, by paths such as resource/k3spki_cluster_ca/issuer.
type outline map[string]string

// The types below are the parts of `providers schema -json` that configurations depend on.

type schemaBlock struct {
	Attributes map[string]schemaAttribute
	Blocks     map[string]nestedBlock `json:"block_types"`
}

type nestedBlock struct {
	Block    schemaBlock
	Mode     string `json:"nesting_mode"`
	MinItems int    `json:"min_items"`
}

type nestedType struct {
	schemaBlock

	Mode string `json:"nesting_mode"`
}

type schemaAttribute struct {
	Type                                    json.RawMessage
	Nested                                  *nestedType `json:"nested_type"`
	Required, Optional, Computed, Sensitive bool
	WriteOnly                               bool `json:"write_only"`
}

type schemaFunction struct {
	Parameters []struct{ Type json.RawMessage }
	Returns    json.RawMessage `json:"return_type"`
}

type providerSchema struct {
	Provider    nestedBlock
	Resources   map[string]nestedBlock `json:"resource_schemas"`
	DataSources map[string]nestedBlock `json:"data_source_schemas"`
	Ephemerals  map[string]nestedBlock `json:"ephemeral_resource_schemas"`
	Functions   map[string]schemaFunction
}

func readSchema(t *testing.T) outline {
	w := recording.Workspace(t)
	w.Write()
	var printed struct {
		Providers map[string]providerSchema `json:"provider_schemas"`
	}
	if err := json.Unmarshal([]byte(w.Must("providers", "schema", "-json")), &printed); err != nil {
		t.Fatal(err)
	}
	schema := printed.Providers["registry.opentofu.org/k3spki/k3spki"]
	o := outline{}
	o.addBlock("provider", schema.Provider)
	for kind, blocks := range map[string]map[string]nestedBlock{"resource": schema.Resources, "data": schema.DataSources, "ephemeral": schema.Ephemerals} {
		for name, block := range blocks {
			o.addBlock(kind+"/"+name, block)
		}
	}
	for name, function := range schema.Functions {
		var types []string
		for _, parameter := range function.Parameters {
			types = append(types, string(parameter.Type))
		}
		o["function/"+name] = fmt.Sprintf("(%s) %s", strings.Join(types, ", "), function.Returns)
	}
	return o
}

func (o outline) addBlock(at string, block nestedBlock) {
	o[at] = strings.TrimSpace("block " + block.Mode)
	if block.MinItems > 0 {
		o[at] += " required"
	}
	o.addContents(at, block.Block)
}

func (o outline) addContents(at string, block schemaBlock) {
	for name, nested := range block.Blocks {
		o.addBlock(at+"/"+name, nested)
	}
	for name, a := range block.Attributes {
		kind := string(a.Type)
		if a.Nested != nil {
			kind = "nested " + a.Nested.Mode
			o.addContents(at+"/"+name, a.Nested.schemaBlock)
		}
		marks := map[string]bool{"required": a.Required, "optional": a.Optional, "computed": a.Computed, "sensitive": a.Sensitive, "write-only": a.WriteOnly}
		maps.DeleteFunc(marks, func(_ string, set bool) bool { return !set })
		o[at+"/"+name] = kind + " " + strings.Join(slices.Sorted(maps.Keys(marks)), " ")
	}
}
