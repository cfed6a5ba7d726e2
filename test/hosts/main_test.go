// Package hosts_test boots guests with real systemd, OpenRC and cloud-init, from
// the provider's user data and the built packages. It needs root: run `make hosts`.
package hosts_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

func TestMain(m *testing.M) {
	guest.Isolate()
	moto.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
