package gate

import (
	"cmp"
	"maps"
	"path/filepath"
)

// The variables that bear on a start.
const (
	SettingsVariable = "K3SPKI_SETTINGS_FILE"
	DryRunVariable   = "K3SPKI_DRY_RUN"
	RootVariable     = "K3SPKI_ROOT"
)

// Environment is this process's variables, with the changes that k3spki makes to them.
type Environment struct {
	inherited func(string) string
	changed   Variables
}

// NewEnvironment takes what os.Getenv does.
func NewEnvironment(getenv func(string) string) *Environment {
	return &Environment{inherited: getenv, changed: Variables{}}
}

// Get returns a variable, or "".
func (e *Environment) Get(name string) string {
	if value, changed := e.changed[name]; changed {
		return value
	}
	return e.inherited(name)
}

// set changes the variables for this program's flags, and for the AWS SDK.
func (e *Environment) set(variables Variables) {
	variables.Export()
	maps.Copy(e.changed, variables)
}

// AddSettings adds the file of settings, if one is named. A variable that is set already wins.
func (e *Environment) AddSettings() error {
	path := e.Get(SettingsVariable)
	if path == "" {
		return nil
	}
	settings, err := ReadSettings(path)
	maps.DeleteFunc(settings, func(name, _ string) bool { return e.Get(name) != "" })
	e.set(settings)
	return err
}

// AddSettingsBeforeStart is AddSettings for an install that a service waits for.
// There the file wins, as the other variables are the service's.
func (e *Environment) AddSettingsBeforeStart(gate Gate) *Start {
	// Version 1 of the user data names no file, and has read the usual one itself.
	named := e.Get(SettingsVariable)
	settings, err := ReadSettings(cmp.Or(named, SettingsPath))
	ignored := Variables{
		DryRunVariable: cmp.Or(settings[DryRunVariable], e.Get(DryRunVariable)),
		RootVariable:   settings[RootVariable],
	}
	root := e.Get(RootVariable)
	if root == settings[RootVariable] {
		root = ""
	}
	if named != "" {
		e.set(settings)
	} else if root != "" {
		settings, err = ReadSettings(filepath.Join(root, SettingsPath))
	}
	e.set(Variables{DryRunVariable: "", RootVariable: root})
	return &Start{gate: gate, env: e, settings: settings, ignored: ignored, unread: err}
}
