package store_test

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

func FuzzCheckName(f *testing.F) {
	for _, seed := range []string{"prod/roots", "a.b/c@d", "..", "a/../b", "/a", "a/", "./a", `a\b`, "a\n", ".lock"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if store.CheckName(name) != nil {
			return
		}
		if !filepath.IsLocal(name) || path.Clean(name) != name || strings.ContainsAny(name, "\\:*? \n") || strings.Contains("/"+name, "/.") {
			t.Fatalf("%q was accepted", name)
		}
	})
}
