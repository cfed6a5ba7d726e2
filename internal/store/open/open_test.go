package open

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
)

func TestAddresses(t *testing.T) {
	home := t.TempDir()
	work := t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(work)
	for _, c := range []struct{ spec, absolute, directory string }{
		{spec: ""},
		{spec: "secretsmanager", absolute: "secretsmanager"},
		{spec: "file:/srv/pki/", absolute: "file:/srv/pki", directory: "/srv/pki/"},
		{spec: "file:pki", absolute: "file:" + work + "/pki", directory: "pki"},
		{spec: "file:a:b", absolute: "file:" + work + "/a:b", directory: "a:b"},
		{spec: "file:~", absolute: "file:" + home, directory: home},
		{spec: "file:~/pki", absolute: "file:" + home + "/pki", directory: home + "/pki"},
		{spec: "file:~ops", absolute: "file:" + work + "/~ops", directory: "~ops"},
	} {
		if got, err := Absolute(c.spec); err != nil || got != c.absolute {
			t.Errorf("Absolute(%q) = %q, %v; want %q", c.spec, got, err, c.absolute)
		}
		if got, err := Directory(c.spec); err != nil || got != c.directory {
			t.Errorf("Directory(%q) = %q, %v; want %q", c.spec, got, err, c.directory)
		}
	}
}

func TestABadAddressGetsTheChoices(t *testing.T) {
	for _, spec := range []string{"file", "file:", "FILE:x", "/srv/pki", "s3://bucket", "secretsmanager:", "secretsmanager:x"} {
		want := `"` + spec + `" is not a store: use "secretsmanager", or "file:PATH" for a directory, or "vault:MOUNT"`
		_, absoluteErr := Absolute(spec)
		_, directoryErr := Directory(spec)
		_, storeErr := Store(t.Context(), Config{Spec: spec})
		for _, err := range []error{absoluteErr, directoryErr, storeErr} {
			if err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestEachSchemeOpensItsBackEnd(t *testing.T) {
	path := t.TempDir()
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(path, "none"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(path, "none"))
	t.Setenv("AWS_PROFILE", "")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	opened, err := Store(t.Context(), Config{})
	if _, ok := opened.(*secretsmanager.Store); !ok {
		t.Errorf("the default store is %T, %v", opened, err)
	}
	opened, err = Store(t.Context(), Config{Spec: "file:" + path})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := opened.Location(t.Context()); got != "file:"+path+"/k3spki" {
		t.Errorf("the location is %s", got)
	}
	if entries, _ := os.ReadDir(path); len(entries) > 0 {
		t.Errorf("opening created %v", entries)
	}
	if opened, err := Store(t.Context(), Config{Spec: "file:" + path, Prefix: ".."}); err == nil || opened != nil {
		t.Errorf("a bad prefix gave %#v, %v", opened, err)
	}
}

func TestARowAddsAStore(t *testing.T) {
	before := backends
	t.Cleanup(func() { backends = before })
	var opened string
	backends = append(slices.Clone(before), backend{
		scheme:      "other",
		placeholder: "MOUNT",
		open: func(_ context.Context, mount string, c Config) (store.Store, error) {
			opened = mount + " " + c.Prefix
			return dir.New(t.TempDir(), c.Prefix)
		},
	})

	if _, err := Store(t.Context(), Config{Spec: "other:kv"}); err != nil || opened != "kv k3spki" {
		t.Errorf("opened %q, %v", opened, err)
	}
	if got, err := Absolute("other:kv"); err != nil || got != "other:kv" {
		t.Errorf("Absolute = %q, %v", got, err)
	}
	if got, err := Directory("other:kv"); err != nil || got != "" {
		t.Errorf("Directory = %q, %v", got, err)
	}
	if _, err := Absolute("other"); err == nil || !strings.HasSuffix(err.Error(), `, or "other:MOUNT"`) {
		t.Errorf("the error does not offer the new store: %v", err)
	}
}

func FuzzAbsolute(f *testing.F) {
	for _, seed := range []string{"", "secretsmanager", "file:", "file:~/a", "file:./~", "file:../a", "a:b", "vault:kv/", "vault:a/b?token_file=a%20b&address=https://v:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		once, err := Absolute(spec)
		if err != nil {
			return
		}
		if twice, err := Absolute(once); err != nil || twice != once {
			t.Fatalf("%q became %q, and then %q, %v", spec, once, twice, err)
		}
	})
}
