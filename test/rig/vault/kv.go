package vault

import (
	"net/http"
	"testing"
)

// A KV is a mount of one test's own, as its operator sees it. Its methods take a
// secret's full name, such as "k3spki/prod/roots".
type KV struct {
	*Server

	Mount string
	t     testing.TB
}

// NewKV makes an empty KV version 2 mount.
func (s *Server) NewKV(t testing.TB) *KV {
	t.Helper()
	return &KV{Server: s, Mount: s.MountKV(t), t: t}
}

// Path returns a secret's path in one part of the API, such as "data".
func (kv *KV) Path(part, secret string) string { return kv.Mount + "/" + part + "/" + secret }

// Value returns the field "value" of the current version.
func (kv *KV) Value(secret string) string {
	kv.t.Helper()
	var reply struct {
		Data struct{ Data struct{ Value string } }
	}
	kv.Call(kv.t, http.MethodGet, kv.Path("data", secret), nil, &reply)
	return reply.Data.Data.Value
}

// Metadata is the part of a secret's metadata that tests look at.
type Metadata struct {
	Version int               `json:"current_version"`
	Tags    map[string]string `json:"custom_metadata"`
}

// Metadata returns that of a secret.
func (kv *KV) Metadata(secret string) Metadata {
	kv.t.Helper()
	var reply struct{ Data Metadata }
	kv.Call(kv.t, http.MethodGet, kv.Path("metadata", secret), nil, &reply)
	return reply.Data
}

// Versions returns how often a secret has been written.
func (kv *KV) Versions(secret string) int {
	kv.t.Helper()
	return kv.Metadata(secret).Version
}

// Edit writes a value by hand.
func (kv *KV) Edit(secret, value string) {
	kv.t.Helper()
	kv.Call(kv.t, http.MethodPost, kv.Path("data", secret), Fields{"data": Fields{"value": value}}, nil)
}

// Destroy removes a secret with all its versions.
func (kv *KV) Destroy(secret string) {
	kv.t.Helper()
	kv.Call(kv.t, http.MethodDelete, kv.Path("metadata", secret), nil, nil)
}
