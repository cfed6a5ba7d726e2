package main

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// seeded returns a node whose CAs are all named after their files.
func seeded(t *testing.T, minor, patch int) *node {
	n := &node{data: t.TempDir(), version: []int{minor, patch}}
	for base := range defaultNames {
		key, keyPEM := kube.NewKey()
		cert, err := kube.SelfSign("Example "+base, key, time.Now())
		must(t, err)
		must(t, n.write(base, ".crt", cert, keyPEM))
	}
	return n
}

func TestOnlyTheIssuersNameDecidesRenewal(t *testing.T) {
	for _, c := range []struct {
		minor, patch int
		ca           string
		want         bool
	}{
		{34, 10, clusterCA, false},
		{35, 1, clusterCA, true},
		{36, 3, etcdCA, false},
		{36, 4, etcdCA, true},
		{37, 0, frontProxyCA, false},
	} {
		n, leaves := seeded(t, c.minor, c.patch), []leaf{{base: "leaf", ca: c.ca, cn: "leaf"}}
		n.Spec.API.CA.Leaf = time.Minute // expired when issued
		must(t, n.ensureLeaves(leaves))
		before := kube.MustReadPair(t, n.pki("leaf"))
		must(t, n.ensureLeaves(leaves))
		if got := !bytes.Equal(before.Cert, kube.MustReadPair(t, n.pki("leaf")).Cert); got != c.want {
			t.Errorf("%+v: renewed is %v", c, got)
		}
		must(t, os.Remove(n.pki("leaf.key")))
		if err := n.ensureLeaves(leaves); (err == nil) != c.want {
			t.Errorf("%+v: without the leaf's key: %v", c, err)
		}
	}
}

func TestHalfAPairIsDestroyed(t *testing.T) {
	n := seeded(t, 34, 3)
	before := kube.MustReadPair(t, n.pki(clusterCA))
	must(t, os.Remove(n.pki("ca.crt")))
	must(t, n.ensureCA(clusterCA))
	if bytes.Equal(before.Key, kube.MustReadPair(t, n.pki(clusterCA)).Key) {
		t.Error("ca.key survived without ca.crt")
	}
	must(t, kube.WriteFile(n.pki("sa.key"), before.Key, 0o600))
	must(t, n.ensureKeyPair("sa"))
	if after, _ := os.ReadFile(n.pki("sa.key")); bytes.Equal(before.Key, after) {
		t.Error("sa.key survived without sa.pub")
	}
}

func TestACAFileHoldsOneCertificate(t *testing.T) {
	n := seeded(t, 34, 3)
	ca := kube.MustReadPair(t, n.pki(clusterCA))
	for text, ok := range map[string]bool{
		"before\n" + string(ca.Cert):      true,
		string(ca.Cert) + "after\n":       false,
		string(ca.Cert) + string(ca.Cert): false,
	} {
		must(t, kube.WriteFile(n.pki("ca.crt"), []byte(text), 0o644))
		if err := n.issue(leaf{base: "leaf", ca: clusterCA}); (err == nil) != ok {
			t.Errorf("error %v from:\n%s", err, text)
		}
	}
}

func TestAControllerTakesOnlyItsOwnKindOfToken(t *testing.T) {
	token := encodeToken("https://127.0.0.1:1", nil, "controller-bootstrap", "abcdef.0123456789abcdef")
	if peer, err := decodeToken(token + "\n"); err != nil || !strings.HasSuffix(peer.Header.Get("Authorization"), " abcdef.0123456789abcdef") {
		t.Errorf("got %v, error %v", peer.Header, err)
	}
	for _, bad := range []string{" " + token, encodeToken("https://127.0.0.1:1", nil, "kubelet-bootstrap", "x")} {
		if _, err := decodeToken(bad); err == nil {
			t.Errorf("took %q", bad)
		}
	}
}

func TestTheAPIsNamesDependOnTheRelease(t *testing.T) {
	for version, want := range map[[2]int]string{
		{34, 3}: "kubernetes.default.svc.cluster",
		{34, 9}: "kubernetes.default.svc.cluster.local",
		{35, 5}: "kubernetes.svc.cluster.local",
		{36, 2}: "kubernetes.default.svc.cluster.local",
	} {
		n := seeded(t, version[0], version[1])
		n.Spec.API.Address = "127.0.0.1"
		must(t, n.issue(n.clusterLeaves()[0]))
		cert, err := n.readOne("server")
		must(t, err)
		if err := cert.VerifyHostname(want); err != nil {
			t.Errorf("%v: %v", version, err)
		}
	}
}

func TestOneInstanceRunsAtATime(t *testing.T) {
	n := &node{root: machine.Root(t.TempDir())}
	unlock, err := n.lockInstance()
	must(t, err)
	if _, err := n.lockInstance(); err == nil {
		t.Error("a second instance started")
	}
	unlock()
	unlock, err = n.lockInstance()
	must(t, err)
	unlock()
}
