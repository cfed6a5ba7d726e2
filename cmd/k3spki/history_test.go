package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// shortenHistories leaves both tokens at generation 13, with the passwords from generation 4.
func (s *site) shortenHistories() {
	for generation := 2; generation <= 13; generation++ {
		for _, kind := range []identity.Kind{identity.KindServerToken, identity.KindAgentToken} {
			s.apply(identity.TokenRequest{Kind: kind, Cluster: "prod", Generation: generation, Keep: 10})
		}
	}
}

func TestAShortenedHistoryStillRestores(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.shortenHistories()
	root := s.install("server")
	s.want(exitFailure, "install --token-generation 3 --root "+root, "generations 4 to 13", "given up")
	s.want(0, "install --token-generation 4 --root "+root)
	if read(root, tokenFile) != pkitest.Must(s.token(identity.KindServerToken).At(4)).Reveal()+"\n" {
		t.Error("generation 4 is not configured")
	}
}

func TestANewServerTriesOnlyThePasswordsThatAreKept(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.shortenHistories()
	root := s.install("server")
	write(t, root, map[string]string{"etc/rancher/k3s/config.yaml": "datastore-endpoint: https://127.0.0.1:1"})
	// This is what a start leaves behind when the datastore refuses its token.
	pkitest.Must(0, os.MkdirAll(filepath.Join(root, serverDir, "cred"), 0o700))
	token := s.token(identity.KindServerToken)
	for _, want := range []int{12, 11, 10, 9, 8, 7, 6, 5, 4, 13} {
		s.want(0, "install --root "+root)
		if !strings.HasSuffix(read(root, tokenFile), ":"+pkitest.Must(token.At(want)).Reveal()+"\n") {
			t.Fatalf("the next start would not try generation %d", want)
		}
	}
}

func TestSyncRotatesATokenWithAShortenedHistory(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.shortenHistories()
	p := s.puppet("")
	s.want(0, "status --root "+p.root)
	s.apply(identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: 14, Keep: 10})
	p.sync(exitFailure, restartFails, "restarting k3s failed")
	p.wantCalls(t, 1, 1)
	if next := s.token(identity.KindServerToken).Current().Reveal(); !strings.Contains(p.tokens[0], next) || !strings.Contains(read(p.root, tokenFile), next) {
		t.Error("generation 14 was not sent, or is not configured")
	}
}
