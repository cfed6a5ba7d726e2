package tf

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Values is a JSON object: a resource's attributes, or the outputs.
type Values map[string]any

// Get follows a path of keys, and returns nil where it leads nowhere.
func (v Values) Get(path ...string) any {
	var value any = map[string]any(v)
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// String is [Values.Get] as text. It is empty for null, and for an unknown value.
func (v Values) String(path ...string) string {
	if value := v.Get(path...); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// deposed ends the address of a deposed object.
const deposed = " (deposed)"

// A Plan is a saved plan.
type Plan struct {
	// File is the plan file's path, for [Workspace.Apply].
	File string
	// Text is what `plan` printed, and JSON what `show -json` did.
	Text, JSON string
	// Changes holds, by address, the managed resources that the plan does anything to.
	Changes map[string]Change
}

// A Change is what a plan does to one resource.
type Change struct {
	Actions       []string
	Before, After Values
}

// Does returns the actions as one word, such as "update" or "delete,create".
func (c Change) Does() string { return strings.Join(c.Actions, ",") }

// Plan makes and saves a plan.
func (w *Workspace) Plan(args ...string) Plan {
	w.t.Helper()
	plan := Plan{File: filepath.Join(w.t.TempDir(), "plan"), Changes: map[string]Change{}}
	plan.Text = w.Must(append([]string{"plan", "-out", plan.File}, args...)...)
	plan.JSON = w.Must("show", "-json", plan.File)
	var shown struct {
		Resources []struct {
			Address, Mode, Deposed string
			Change                 Change
		} `json:"resource_changes"`
	}
	w.decode(plan.JSON, &shown)
	for _, resource := range shown.Resources {
		if resource.Deposed != "" {
			resource.Address += deposed
		}
		if resource.Mode == "managed" && resource.Change.Does() != "no-op" {
			plan.Changes[resource.Address] = resource.Change
		}
	}
	return plan
}

// StateFile is the name of a workspace's state.
const StateFile = "terraform.tfstate"

type state struct {
	Outputs   map[string]struct{ Value any }
	Resources []struct {
		Module, Mode, Type, Name string
		Instances                []struct {
			Key        json.RawMessage `json:"index_key"`
			Deposed    string
			Attributes Values
		}
	}
}

func (w *Workspace) state() (s state) {
	w.t.Helper()
	if _, err := os.Stat(filepath.Join(w.Dir, StateFile)); err == nil {
		w.decode(w.ReadFile(StateFile), &s)
	}
	return s
}

// State returns the attributes of everything in state, by address. A deposed
// object's address ends in " (deposed)".
func (w *Workspace) State() map[string]Values {
	w.t.Helper()
	objects := map[string]Values{}
	for _, resource := range w.state().Resources {
		for _, instance := range resource.Instances {
			address := resource.Type + "." + resource.Name
			if resource.Mode != "managed" {
				address = resource.Mode + "." + address
			}
			if resource.Module != "" {
				address = resource.Module + "." + address
			}
			if instance.Key != nil {
				address += "[" + string(instance.Key) + "]"
			}
			if instance.Deposed != "" {
				address += deposed
			}
			objects[address] = instance.Attributes
		}
	}
	return objects
}

// Outputs returns the root module's outputs, sensitive ones included.
func (w *Workspace) Outputs() Values {
	w.t.Helper()
	outputs := Values{}
	for name, output := range w.state().Outputs {
		outputs[name] = output.Value
	}
	return outputs
}

func (w *Workspace) decode(text string, into any) {
	w.t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		w.t.Fatalf("reading JSON from %s: %v", w.CLI, err)
	}
}
