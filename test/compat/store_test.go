package compat

import (
	_ "embed"
	"maps"
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
)

//go:embed released.tf
var releasedConfig string

// recordStore has the released provider write the store that the recorded nodes read.
func recordStore(t *testing.T) {
	dir := t.TempDir()
	w := recording.Workspace(t, "K3SPKI_STORE=file:"+dir)
	w.Write(releasedConfig)
	w.Apply()
	created := tree(t, filepath.Join(dir, "k3spki"))
	w.Apply("-var=generation=2")
	w.Apply("-var=generation=2", "-var=retire_before=2")
	rotated := tree(t, filepath.Join(dir, "k3spki"))
	maps.DeleteFunc(rotated, func(name, text string) bool { return created[name] == text })
	recording.Keep(t, "store-created", created, nil)
	recording.Keep(t, "store-rotated", rotated, nil)
}
