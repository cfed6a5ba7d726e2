package vault

import (
	"net/http"
	"strings"
	"testing"
)

// MountPKI makes a PKI mount with an issuing CA, under a root in another mount.
// Neither key leaves Vault. It returns the mount's path, and the chain as PEM.
func (s *Server) MountPKI(t testing.TB) (mount, chain string) {
	t.Helper()
	type reply struct {
		Data struct{ Certificate, CSR string }
	}
	rootMount := Name("root")
	mount = Name("pki")
	for _, path := range []string{rootMount, mount} {
		s.Call(t, http.MethodPost, "sys/mounts/"+path, Fields{"type": "pki", "config": Fields{"max_lease_ttl": "200000h"}}, nil)
		base := "http://pki.example.com/v1/" + path
		s.Call(t, http.MethodPost, path+"/config/urls", Fields{
			"issuing_certificates": base + "/ca", "crl_distribution_points": base + "/crl", "ocsp_servers": base + "/ocsp",
		}, nil)
	}
	var root, request, issuing reply
	s.Call(t, http.MethodPost, rootMount+"/root/generate/internal", Fields{"common_name": "Vault Root " + rootMount, "key_type": "ec", "ttl": "200000h"}, &root)
	s.Call(t, http.MethodPost, mount+"/intermediate/generate/internal", Fields{"common_name": "Vault Issuing CA"}, &request)
	s.Call(t, http.MethodPost, rootMount+"/root/sign-intermediate", Fields{"csr": request.Data.CSR, "use_csr_values": true, "ttl": "150000h"}, &issuing)
	chain = issuing.Data.Certificate + "\n" + root.Data.Certificate + "\n"
	s.Call(t, http.MethodPost, mount+"/intermediate/set-signed", Fields{"certificate": chain}, nil)
	return mount, chain
}

// Signed returns how many certificates a PKI mount has issued.
func (s *Server) Signed(t testing.TB, mount string) int {
	t.Helper()
	var reply struct {
		Data struct{ Keys []string }
	}
	const emptyList = `status 404: {"errors":[]}`
	err := s.Try(http.MethodGet, mount+"/certs?list=true", nil, &reply)
	if err != nil && !strings.Contains(err.Error(), emptyList) {
		t.Fatal(err)
	}
	return len(reply.Data.Keys)
}

// SigningPolicy allows all that signing CAs with a PKI mount takes.
func SigningPolicy(mount string) string {
	return `path "` + mount + `/root/sign-intermediate" { capabilities = ["update"] }`
}
