package distro_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

func TestParseServerURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://a:6443/": "https://a:6443", "https://[::1]": "https://[::1]",
		"http://a": "", "a:6443": "", "https://": "", "https://me:x@a": "", "https://a/b": "", "https://a?b": "", "https://a#b": "",
	} {
		if got, err := distro.ParseServerURL(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%s became %q (%v)", text, got, err)
		}
	}
}

func TestHoldsPassword(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"mysql://me:x@tcp(db)/k3s": true, "postgres://db/k3s?password=x": true, "postgres://me@db:5432/k3s": false, "https://etcd:2379": false,
	} {
		if distro.HoldsPassword(endpoint) != want {
			t.Errorf("%s: want %t", endpoint, want)
		}
	}
}
