package k0s_test

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// The expected values come from Python's hmac. A release that derived others
// would lock every new node out of the clusters that exist.
func TestTheDerivationNeverChanges(t *testing.T) {
	for role, want := range map[identity.Role]string{identity.RoleServer: "zr06wt.f8eqcqha62870jq4", identity.RoleAgent: "fc4962.jj52y5d5kt7vhzb4"} {
		if got := k0s.DeriveToken(role, pki.NewSecret("sesame")).Bearer().Reveal(); got != want {
			t.Errorf("%s: got %s, want %s", role, got, want)
		}
	}
}

func TestEveryPasswordGivesATokenOfItsOwnInKubernetesForm(t *testing.T) {
	shape, seen := regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`), map[string]bool{}
	for n := range 1000 {
		token := k0s.DeriveToken(identity.K0s.Roles()[n%2], pki.NewSecret("pass: \"é\" "+strconv.Itoa(n/2)))
		if !shape.MatchString(token.Bearer().Reveal()) || seen[token.ID] {
			t.Fatalf("token %d is %s", n, token.Bearer().Reveal())
		}
		seen[token.ID] = true
	}
}

func TestJoinURL(t *testing.T) {
	for given, want := range map[string][2]string{
		"https://lb":          {"https://lb:9443", "https://lb:6443"},
		"https://lb:6443/":    {"https://lb:9443", "https://lb:6443"},
		"https://[::1]:9443":  {"https://[::1]:9443", "https://[::1]:6443"},
		"https://lb:443":      {"https://lb:443", "https://lb:443"},
		"lb:6443":             {},
		"http://lb":           {},
		"https://lb:65536":    {},
		"https://lb/v1":       {},
		"https://a:marker@lb": {},
	} {
		for n, role := range identity.K0s.Roles() {
			got, err := k0s.JoinURL(role, given)
			if got != want[n] || (err != nil) != (got == "") || err != nil && strings.Contains(err.Error(), "marker") {
				t.Errorf("%s at %s: got %q, %v; want %q", role, given, got, err, want[n])
			}
		}
	}
}

func FuzzWithCA(f *testing.F) {
	const config = "clusters:\n- cluster:\n    certificate-authority-data: b2xk\n    server: https://lb\nusers:\n- user:\n    client-key: /k.pem\n"
	for _, seed := range []string{config, "\ufeff" + strings.ReplaceAll(config, "\n", "\r\n"), `{"clusters":[{"cluster":{"certificate-authority-data":""}}]}`} {
		if _, err := k0s.WithCA(seed, "new"); err != nil {
			f.Errorf("%q: %v", seed, err)
		}
		f.Add(seed)
	}
	f.Add("clusters: [{cluster: {certificate-authority: /ca.crt}}]")
	f.Add("clusters: 3")
	f.Fuzz(func(t *testing.T, text string) {
		changed, err := k0s.WithCA(text, "new")
		if err != nil {
			return
		}
		got := changed.Reveal()
		kept := text != config || strings.Contains(got, "server: https://lb") && strings.Contains(got, "client-key: /k.pem")
		if k0s.KubeconfigCA(got) != "new" || !kept || !strings.Contains(got, base64.StdEncoding.EncodeToString([]byte("new"))) {
			t.Errorf("%q became %q", text, got)
		}
	})
}
