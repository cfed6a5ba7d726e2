package compat

import (
	"crypto/x509"
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

//go:embed recorded.tf
var recordedConfig string

// record writes a fixture with today's programs.
func record(t *testing.T, dir string) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatalf("%v; a fixture is never recorded again", err)
	}
	store, server := t.TempDir(), t.TempDir()
	files := pkitest.K3sTree(pkitest.SharedRoot)
	files["../token"] = "throwaway\n"
	writeTree(t, filepath.Join(server, "server/tls"), files)
	rig.MustRun(t, rig.Command{Path: rig.Build(t, rig.K3spki), Args: []string{"import", "--cluster=imported", "--store=file:" + store, "--root=" + server, "--data-dir=/"}})

	company := pkitest.Root("Throwaway", func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(100, 0, 0) })
	w := tf.New(t, tf.Tofu, "K3SPKI_STORE=file:"+store)
	w.Write(recordedConfig)
	w.WriteFile("issuer.pem", pkitest.Bundle(company))
	w.Env = append(w.Env, "TF_VAR_issuer_key="+pkitest.SEC1(company.Key))
	w.Apply("-var=generation=1", "-var=root_generation=1", "-var=retire_before=1")
	w.Apply("-var=generation=2", "-var=retire_before=1")
	w.Apply()
	founder(t, store, "mark")

	writeTree(t, filepath.Join(dir, "store"), tree(t, store))
	writeTree(t, dir, map[string]string{
		"main.tf":       recordedConfig,
		"issuer.pem":    pkitest.Bundle(company),
		"state.json":    strings.NewReplacer(store, "@STORE@", registries[tf.Tofu], "@REGISTRY@").Replace(w.ReadFile(tf.StateFile)),
		"installed.txt": installed(t, store),
	})
}

func writeTree(t *testing.T, dir string, files map[string]string) {
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
