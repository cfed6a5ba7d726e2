package identity_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// storedSet returns generation 1 of every record, as stored.
func storedSet() map[identity.Kind][]byte {
	set := map[identity.Kind][]byte{}
	for _, request := range []identity.Request{caRequest(1, 1, 1), keysRequest(1, 1), tokenRequest(1, "marker-password")} {
		_, primary, _ := identity.Next(request, nil, now())
		for _, record := range primary.Family() {
			set[record.Head().Kind] = pkitest.Must(identity.Encode(record))
		}
	}
	return set
}

func fieldsOf(t *testing.T, data []byte) (fields map[string]any) {
	t.Helper()
	if err := json.Unmarshal(data, &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func TestWhatPeopleReadIsATopLevelString(t *testing.T) {
	set := storedSet()
	for kind, names := range map[identity.Kind]string{
		identity.KindCA:          "ca_hash server_ca_crt client_ca_key request_header_ca_crt etcd_server_ca_crt etcd_peer_ca_key",
		identity.KindTrust:       "ca_hash distribution server_ca_crt",
		identity.KindServiceKeys: "service_key next_service_key serving_kubelet_key client_kubelet_key",
		identity.KindServerToken: "token",
	} {
		fields := fieldsOf(t, set[kind])
		for name := range strings.FieldsSeq("format generation lineage serial " + names) {
			if text, _ := fields[name].(string); text == "" {
				t.Errorf("%s has no string %s", kind, name)
			}
		}
	}
}

func TestReformattingIsHarmless(t *testing.T) {
	for kind, data := range storedSet() {
		pretty := pkitest.Must(json.MarshalIndent(fieldsOf(t, data), "", "\t"))
		record, _, err := identity.Decode("prod", kind, append([]byte("\ufeff"), bytes.ReplaceAll(pretty, []byte("\n"), []byte("\r\n"))...))
		if err != nil || !bytes.Equal(pkitest.Must(identity.Encode(record)), data) {
			t.Errorf("%s: %v", kind, err)
		}
	}
}

func TestDamageIsNamedAndNoSecretQuoted(t *testing.T) {
	set, other := storedSet(), fieldsOf(t, storedSet()[identity.KindCA])
	edit := func(kind identity.Kind, name string, value any) []byte {
		fields := fieldsOf(t, set[kind])
		fields[name] = value
		return pkitest.Must(json.Marshal(fields))
	}
	const ca, token = identity.KindCA, identity.KindServerToken
	for _, c := range []struct {
		kind identity.Kind
		data []byte
		want string
	}{
		{token, []byte("marker-password"), "not a JSON object"},
		{token, set[token][:len(set[token])-2], "not a JSON object"},
		{token, []byte(`{"token":"marker-password"}`), "not a k3spki record"},
		{token, bytes.Repeat([]byte(" "), 1<<20), "larger than"},
		{token, edit(token, "token", "marker-edited"), "was edited"},
		{token, edit(token, "history", "marker-password"), "wrong type"},
		{token, edit(token, "cluster", "staging"), `cluster "staging"`},
		{ca, set[identity.KindTrust], `the "trust" record`},
		{ca, edit(ca, "etcd_peer_ca_key", nil), "etcd_peer_ca_key"},
		{ca, edit(ca, "client_ca_key", other["client_ca_key"]), "client_ca_key: the private key does not match"},
		{ca, edit(ca, "server_ca_crt", pkitest.Bundle(pkitest.Root("a").Sub("b"), pkitest.Root("a"))), "signed by none"},
	} {
		_, _, err := identity.Decode("prod", c.kind, c.data)
		if pkitest.WantError(t, err, c.want); !errors.Is(err, identity.ErrDamaged) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: %v", c.want, err)
		}
	}
	for _, format := range []any{"2", 2} {
		if _, _, err := identity.Decode("prod", ca, edit(ca, "format", format)); !errors.Is(err, identity.ErrNewerFormat) || errors.Is(err, identity.ErrDamaged) {
			t.Errorf("format %#v: %v", format, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for kind, data := range storedSet() {
		f.Add(string(kind), data)
	}
	f.Fuzz(func(t *testing.T, kind string, data []byte) {
		record, _, err := identity.Decode("prod", identity.Kind(kind), data)
		if err == nil {
			reread[identity.Record](t, record)
		} else if !errors.Is(err, identity.ErrDamaged) && !errors.Is(err, identity.ErrNewerFormat) {
			t.Errorf("unclassified: %v", err)
		}
	})
}
