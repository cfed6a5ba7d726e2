package vault

import (
	"net/http"
	"strings"
	"testing"
)

func TestDataOutlastsSealing(t *testing.T) {
	s := Start(t, Options{TLS: true})
	path := s.MountKV(t) + "/data/a"
	s.Call(t, http.MethodPost, path, Fields{"data": Fields{"key": "kept"}}, nil)
	s.Seal(t)
	if err := s.Try(http.MethodGet, path, nil, nil); err == nil || !strings.Contains(err.Error(), "sealed") {
		t.Fatalf("a sealed Vault answered %v", err)
	}
	s.Unseal(t)
	if out := s.CLI(t, "read", path); !strings.Contains(out, "kept") {
		t.Fatalf("read %s", out)
	}
}
