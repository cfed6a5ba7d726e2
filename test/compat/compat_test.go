// Package compat shows that what earlier releases wrote still opens, whole.
package compat

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

var recordAs = flag.String("record", "", "first write today's formats to a new fixture of this `name`")

var registries = map[tf.CLI]string{tf.Tofu: "registry.opentofu.org", tf.Terraform: "registry.terraform.io"}

func TestEarlierReleasesOpenAndPlanNoChange(t *testing.T) {
	if *recordAs != "" {
		record(t, filepath.Join("testdata", *recordAs))
	}
	states := pkitest.Must(filepath.Glob("testdata/*/state.json"))
	if len(states) == 0 {
		t.Fatal("testdata has no fixture")
	}
	for _, state := range states {
		dir := filepath.Dir(state)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			tf.Each(t, func(t *testing.T, cli tf.CLI) { check(t, cli, dir) })
		})
	}
}

func check(t *testing.T, cli tf.CLI, dir string) {
	store, fixture := t.TempDir(), tree(t, dir)
	if err := os.CopyFS(store, os.DirFS(filepath.Join(dir, "store"))); err != nil {
		t.Fatal(err)
	}
	w := tf.New(t, cli, "K3SPKI_STORE=file:"+store)
	w.Write(fixture["main.tf"])
	w.WriteFile("issuer.pem", fixture["issuer.pem"])
	w.WriteFile(tf.StateFile, strings.NewReplacer("@STORE@", store, "@REGISTRY@", registries[cli]).Replace(fixture["state.json"]))
	w.Settled("-refresh=false")
	w.Settled()
	if got := installed(t, store); got != fixture["installed.txt"] {
		t.Errorf("install now writes:\n%s", got)
	}

	tf.Says(t, founder(t, store), "was marked founded")

	// The state's copies are whole too.
	before := tree(t, store)
	for _, cluster := range []string{"rotated", "imported"} {
		if err := os.RemoveAll(filepath.Join(store, "k3spki", cluster)); err != nil {
			t.Fatal(err)
		}
	}
	if w.Apply(); installed(t, store) != fixture["installed.txt"] {
		t.Error("the state does not restore the same material")
	}

	// And the root keys, which only a rotation uses.
	hash := w.State()["k3spki_cluster_ca.rotated"].String("ca_hash")
	w.Apply("-var=generation=4")
	if w.State()["k3spki_cluster_ca.rotated"].String("ca_hash") != hash || maps.Equal(before, tree(t, store)) {
		t.Error("a plain rotation changed the root, or nothing")
	}
}

func founder(t *testing.T, store string, command ...string) string {
	args := append([]string{"founder", "--cluster=company", "--store=file:" + store, "--root=" + t.TempDir()}, command...)
	return rig.MustRun(t, rig.Command{Path: rig.Build(t, rig.K3spki), Args: args})
}

// installed lists the digests of the shared material that each kind of node gets from store.
func installed(t *testing.T, store string) string {
	var list strings.Builder
	for _, node := range []struct{ args, files string }{
		{"--cluster=rotated --role=server", "var/lib/rancher/k3s/server/tls/*.* var/lib/rancher/k3s/server/tls/etcd/* etc/rancher/k3s/k3spki/*"},
		{"--cluster=imported --role=server", "var/lib/rancher/k3s/server/tls/*.* etc/rancher/k3s/k3spki/*"},
		{"--cluster=company --role=agent", "etc/rancher/rke2/k3spki/*"},
		{"--cluster=k0s --role=server", "var/lib/k0s/pki/*.* var/lib/k0s/manifests/*/*"},
		{"--cluster=etcd --role=etcd-client --certificate=client", "etc/ssl/etcd/ssl/*.pem"},
	} {
		root := t.TempDir()
		args := append([]string{"install", "--store=file:" + store, "--root=" + root}, strings.Fields(node.args)...)
		rig.MustRun(t, rig.Command{Path: rig.Build(t, rig.K3spki), Args: args})
		fmt.Fprintln(&list, "#", node.args)
		for pattern := range strings.FieldsSeq(node.files) {
			for _, name := range pkitest.Must(fs.Glob(os.DirFS(root), pattern)) {
				fmt.Fprintf(&list, "%x  %s\n", sha256.Sum256(pkitest.Must(os.ReadFile(filepath.Join(root, name)))), name)
			}
		}
	}
	return list.String()
}

// tree returns the files below dir, less hidden ones.
func tree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files[name] = string(pkitest.Must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}
