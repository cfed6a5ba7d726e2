package k3s_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
)

// able says whether a release may rotate the token, and the CAs on an external datastore and on embedded etcd.
var able = map[string][3]bool{
	"k3s version v1.23.3+k3s1 (5fb370e5)\ngo version go1.17.5": {},
	"v1.28.2+k3s1":                {},
	"v1.27.7+k3s2":                {true},
	"v1.31.1+k3s1":                {true},
	"v1.30.5+rke2r1":              {true},
	"v1.28.15+k3s1":               {true, true},
	"v1.31.2+k3s1":                {true, true},
	"v1.32.2+k3s1":                {true, true},
	"rke2 version v1.31.7+rke2r1": {true, true, true},
	"v1.33.0-rc1+k3s1":            {true, true, true},
}

func TestReleasesThatAreKnownToBreak(t *testing.T) {
	for text, want := range able {
		r, ok := k3s.ParseRelease(text)
		if got := [3]bool{r.CheckTokenRotation() == nil, r.CheckRotateCA(false) == nil, r.CheckRotateCA(true) == nil}; !ok || got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func FuzzParseRelease(f *testing.F) {
	for text := range able {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, ok := k3s.ParseRelease(text)
		if again, _ := k3s.ParseRelease(r.String()); again != r || !ok && r.CheckTokenRotation() == nil {
			t.Errorf("%q is %s", text, r)
		}
	})
}
