package served

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestWhichPartAnArgumentReplaces(t *testing.T) {
	for part, byComponent := range map[Part]map[distro.Component][]string{
		ServiceKeys: {
			distro.APIServer:         {"service-account-key-file", "service-account-signing-key-file", "service-account-signing-endpoint"},
			distro.ControllerManager: {"service-account-private-key-file"},
		},
		APICertificate:        {distro.APIServer: {"tls-cert-file", "tls-private-key-file"}},
		KubeletCertificate:    {distro.Kubelet: {"tls-cert-file"}},
		ComponentCertificates: {distro.OtherComponent: {"tls-cert-file", "kubeconfig"}, distro.APIServer: {"kubelet-client-key"}},
		EtcdCertificates:      {distro.EtcdMember: {"cert-file", "peer-trusted-ca-file"}, distro.APIServer: {"etcd-cafile"}},
		ServerCA:              {distro.ControllerManager: {"root-ca-file"}, distro.APIServer: {"kubelet-certificate-authority"}},
		ClientCA:              {distro.APIServer: {"client-ca-file"}, distro.Kubelet: {"client-ca-file"}},
		FrontProxy:            {distro.APIServer: {"requestheader-client-ca-file", "proxy-client-key-file"}},
		ClusterSigning:        {distro.ControllerManager: {"cluster-signing-key-file", "cluster-signing-kubelet-serving-cert-file"}},
		"":                    {distro.APIServer: {"oidc-ca-file", "tls-sni-cert-key"}, distro.Itself: {"datastore-certfile", "clientKeyFile", "key-file"}},
	} {
		for component, names := range byComponent {
			for _, name := range names {
				configured := Configured{Arguments: []distro.Argument{{Component: component, Name: name, Value: "/etc/ssl/mine"}}}
				if found := configured.Findings(); len(found) != 1 || found[0].Part != part {
					t.Errorf("%s of %s gives %+v, want one finding about %q", name, component, found, part)
				}
				configured.OurFiles = []string{"/etc/ssl/"}
				if found := configured.Findings(); len(found) != 0 {
					t.Errorf("%s of %s names a file of ours, and gives %+v", name, component, found)
				}
			}
		}
	}
}

func TestArgumentsThatCannotBeKnownAreSaidToBeUnchecked(t *testing.T) {
	configured := Configured{Doubt: "/run.sh is a script", Arguments: []distro.Argument{{Setting: "kubelet-arg", Computed: true}}}
	found := configured.Findings()
	if len(found) != 2 || !strings.Contains(found[0].Text, "/run.sh") || !strings.Contains(found[1].Text, "kubelet-arg") {
		t.Errorf("got %+v", found)
	}
}

func TestOnlyASettledNodeIsHeldToWhatItServes(t *testing.T) {
	for _, c := range []struct {
		before   rollout.Verdict
		kind     Kind
		uptime   time.Duration
		want     rollout.Verdict
		warnings int
	}{
		{before: rollout.Settled, kind: Added, want: rollout.Settled, warnings: 1},
		{before: rollout.Settled, kind: Replaced, want: rollout.Attention},
		{before: rollout.Settled, kind: Unrecognized, want: rollout.Attention},
		{before: rollout.Settled, kind: Stale, want: rollout.Working},
		{before: rollout.Settled, kind: Stale, uptime: Allowance, want: rollout.Attention},
		{before: rollout.Settled, kind: Unchecked, uptime: -time.Hour, want: rollout.Attention},
		{before: rollout.Waiting, kind: Stale, uptime: time.Hour, want: rollout.Waiting},
		{before: rollout.Act, kind: Replaced, want: rollout.Act, warnings: 1},
	} {
		got := Node{Verdict: c.before, Findings: []Finding{{Kind: c.kind}}, Uptime: c.uptime}.Judge()
		if got.Verdict != c.want || len(got.Warnings) != c.warnings {
			t.Errorf("%+v gives %+v", c, got)
		}
	}
}

func TestAListenerIsJudgedByItsIssuer(t *testing.T) {
	// A root is a certificate that it has issued itself.
	present := pkitest.Root("present").Cert
	earlier := pkitest.Root("earlier").Cert
	other := pkitest.Root("other").Cert
	for name, c := range map[string]struct {
		leaf, onDisk *x509.Certificate
		later        time.Duration
		want         Kind
	}{
		"from the present CA": {leaf: present},
		"expired":             {leaf: present, later: 100 * pki.Year, want: Stale},
		"from an earlier CA":  {leaf: earlier, want: Stale},
		"from another CA":     {leaf: other, onDisk: present, want: Unrecognized},
		"its own file":        {leaf: other, onDisk: other},
	} {
		handshake := Handshake{Leaf: c.leaf, OnDisk: c.onDisk, Bundle: []*x509.Certificate{present, earlier}}
		var got Kind
		for _, finding := range handshake.Findings(time.Now().Add(c.later)) {
			got = finding.Kind
		}
		if got != c.want {
			t.Errorf("%s: got kind %d, want %d", name, got, c.want)
		}
	}
}
