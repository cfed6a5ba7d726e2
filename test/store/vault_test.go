package store_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	kvstore "github.com/k3spki/terraform-provider-k3spki/internal/store/vault"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// everything is a policy with every right in a mount.
func everything(mount string) string {
	return `path "` + mount + `/*" { capabilities = ["create", "read", "update", "patch", "list"] }`
}

// newKV returns an empty mount, and points Vault's variables at it.
func newKV(t *testing.T) *vault.KV {
	kv := vault.Shared(t).NewKV(t)
	kv.Setenv(t, kv.Token(t, everything(kv.Mount)))
	return kv
}

// openKV opens what follows "vault:" in an address, with short waits between retries.
func openKV(t *testing.T, argument string, c kvstore.Config) store.Store {
	t.Helper()
	c.Address = pkitest.Must(kvstore.ParseAddress(argument))
	c.Prefix = store.DefaultPrefix
	c.Backoff = time.Millisecond
	s, err := kvstore.New(c)
	must(t, err)
	return s
}

// wantEveryCallToFail is wantError for each call about one secret.
func wantEveryCallToFail(t *testing.T, s store.Store, kind error, words ...string) {
	t.Helper()
	_, describeErr := s.Describe(t.Context(), name)
	for _, err := range []error{
		tryGet(t, s), describeErr, s.Probe(t.Context(), name), tryPut(t, s, name, "", "new"),
		s.Configure(t.Context(), name, store.Settings{}), s.Restore(t.Context(), name),
	} {
		wantError(t, err, kind, words...)
	}
}

func TestVaultOverTLSSealedAndGone(t *testing.T) {
	kv := vault.Start(t, vault.Options{TLS: true}).NewKV(t)
	kv.Setenv(t, kv.RootToken)
	s := openKV(t, kv.Mount, kvstore.Config{})
	put(t, s, name, "", "one")
	here := location(t, s)

	kv.Seal(t)
	wantEveryCallToFail(t, s, store.ErrUnavailable, "Vault is sealed", "vault operator unseal")
	kv.Unseal(t)
	wantValue(t, s, "one")

	if other := location(t, openKV(t, kv.Mount+"?address="+kv.NewProxy(t).URL, kvstore.Config{})); other != here {
		t.Errorf("at another address, %s became %s", here, other)
	}
	second := vault.Shared(t)
	second.Call(t, http.MethodPost, "sys/mounts/"+kv.Mount, vault.Fields{"type": "kv-v2"}, nil)
	second.Setenv(t, second.RootToken)
	if other := location(t, openKV(t, kv.Mount, kvstore.Config{})); other == here {
		t.Errorf("two Vaults share the location %s", here)
	}

	kv.Setenv(t, kv.RootToken)
	t.Setenv("VAULT_CACERT", "")
	wantEveryCallToFail(t, openKV(t, kv.Mount, kvstore.Config{}), nil, "certificate", "VAULT_CACERT")
	wantValue(t, openKV(t, kv.Mount+"?ca_cert="+kv.CAFile, kvstore.Config{}), "one")
	plain := strings.Replace(kv.URL, "https", "http", 1)
	wantEveryCallToFail(t, openKV(t, kv.Mount+"?address="+plain, kvstore.Config{}), nil, "its scheme")

	kv.Kill()
	wantEveryCallToFail(t, s, store.ErrUnavailable, kv.URL, "that Vault runs")
}

func TestOnlyAKVVersion2MountIsBelieved(t *testing.T) {
	kv := newKV(t)
	kv.Setenv(t, kv.RootToken)
	old := vault.Name("old")
	kv.Call(t, http.MethodPost, "sys/mounts/"+old, vault.Fields{"type": "kv"}, nil)
	s := openKV(t, old, kvstore.Config{})
	wantEveryCallToFail(t, s, nil, "KV version 1", "enable-versioning")
	if kv.Try(http.MethodGet, old+"/data/"+fullName, nil, nil) == nil {
		t.Error("a version 1 mount was written to")
	}
	kv.Call(t, http.MethodPost, old+"/data/"+fullName, vault.Fields{"value": "one"}, nil)
	wantError(t, tryGet(t, s), nil, "KV version 1")

	wantError(t, tryPut(t, openKV(t, kv.Mount+"/team", kvstore.Config{}), name, "", "x"), nil, "is a folder", "name prefix")
	wantError(t, tryGet(t, openKV(t, "cubbyhole", kvstore.Config{})), nil, `of type "cubbyhole"`)

	missing := openKV(t, "typo", kvstore.Config{})
	wantError(t, tryGet(t, missing), store.ErrUnavailable, "no such mount", "just been unsealed")
	wantError(t, tryPut(t, missing, name, "", "x"), store.ErrDenied, "no such mount")
	_, err := missing.List(t.Context(), "prod")
	wantError(t, err, store.ErrDenied, "no such mount")
}

func TestVaultDenies(t *testing.T) {
	kv := newKV(t)
	put(t, openKV(t, kv.Mount, kvstore.Config{}), name, "", "one")
	token := kv.Token(t, everything(kv.Mount+"/data/other"))
	kv.Setenv(t, token)
	s := openKV(t, kv.Mount, kvstore.Config{})
	wantEveryCallToFail(t, s, store.ErrDenied, fullName, "VAULT_TOKEN needs a policy")
	kv.Call(t, http.MethodPost, "auth/token/revoke", vault.Fields{"token": token}, nil)
	wantEveryCallToFail(t, s, store.ErrDenied, "has expired or was revoked")

	kv.Setenv(t, "")
	t.Setenv("HOME", t.TempDir())
	wantEveryCallToFail(t, openKV(t, kv.Mount, kvstore.Config{}), store.ErrDenied, "no Vault token", "vault login")
}

func TestADeletedOrDestroyedVersionIsNotAbsent(t *testing.T) {
	kv := newKV(t)
	s := openKV(t, kv.Mount, kvstore.Config{})
	first := put(t, s, name, "", "one")
	second := put(t, s, name, first.Version, "two")

	kv.CLI(t, "kv", "delete", "-mount", kv.Mount, fullName)
	wantScheduled(t, s, second.Version)
	must(t, s.Delete(t.Context(), name, 7))
	if kv.Try(http.MethodGet, kv.Path("data", fullName)+"?version=1", nil, nil) == nil {
		t.Error("an old version can be read after Delete")
	}
	must(t, s.Restore(t.Context(), name))
	wantValue(t, s, "two")

	kv.Call(t, http.MethodPost, kv.Path("destroy", fullName), vault.Fields{"versions": []int{2}}, nil)
	removal := s.(store.ManualRemoval).RemovalCommand(name)
	wantEveryCallToFail(t, s, nil, "was destroyed", removal)
	kv.CLI(t, strings.Fields(removal)[1:]...)
	wantError(t, tryGet(t, s), store.ErrNotFound)

	// The numbers start again, and must not pass for the old ones.
	kv.Edit(fullName, "another")
	wantError(t, tryPut(t, s, name, first.Version, "late"), store.ErrConflict)
	if pkitest.Must(s.Describe(t.Context(), name)).Version == first.Version {
		t.Errorf("another value has the version %s too", first.Version)
	}
}

func TestWhatOthersWroteInVault(t *testing.T) {
	kv := newKV(t)
	s := openKV(t, kv.Mount, kvstore.Config{})
	kv.Call(t, http.MethodPost, kv.Path("metadata", fullName), vault.Fields{"max_versions": 3}, nil)
	wantError(t, tryGet(t, s), store.ErrNotFound)
	wantError(t, s.Probe(t.Context(), name), store.ErrNotFound)
	put(t, s, name, "", "one")
	for want, fields := range map[string]vault.Fields{`{"note":"x"}`: {"note": "x"}, `{"value":1}`: {"value": 1}, `{}`: {}} {
		kv.Call(t, http.MethodPost, kv.Path("data", fullName), vault.Fields{"data": fields}, nil)
		put(t, s, name, wantValue(t, s, want).Version, "one")
	}
	kv.Edit("k3spki/prod/a%20note", "x")
	wantList(t, s, "prod", name)
}

func TestARollbackInVaultIsNotWrittenOverBlindly(t *testing.T) {
	kv := newKV(t)
	s := openKV(t, kv.Mount, kvstore.Config{})
	var last store.Secret
	for _, value := range []string{"one", "two", "three"} {
		last = put(t, s, name, last.Version, value)
	}
	rollBack := func(version string) store.Version {
		kv.CLI(t, "kv", "rollback", "-mount", kv.Mount, "-version", version, fullName)
		return pkitest.Must(s.Get(t.Context(), name)).Version
	}
	rollBack("2")
	base := rollBack("1")
	wantError(t, tryPut(t, s, name, base, "other"), store.ErrConflict, "rolled back", "-version=3")
	var shown string
	_, err := s.Put(t.Context(), name, store.Write{Base: base, Value: []byte("four"), Supersedes: func(newest []byte) bool {
		shown = string(newest)
		return true
	}})
	if err != nil || shown != "three" {
		t.Fatalf("the write was shown %q, and ended with %v", shown, err)
	}
	// Making the newest current again, as the error says, lets any write follow.
	rollBack("1")
	put(t, s, name, rollBack("6"), "five")
}

func TestVaultFaults(t *testing.T) {
	kv := newKV(t)
	proxy := kv.NewProxy(t)
	s := openKV(t, kv.Mount+"?address="+proxy.URL, kvstore.Config{})
	write := vault.Call{Method: http.MethodPost, Path: kv.Path("data", fullName)}
	// Vault answers like this between unsealing and loading its mounts.
	const justUnsealed = `{"errors":["no handler for route \"kv/data/a\". route entry not found."]}`
	var last store.Secret
	for i, rule := range []vault.Rule{
		{Call: write, LoseReply: true},
		{Call: write, LoseReply: true},
		{Call: write, Drop: true},
		{Status: http.StatusTooManyRequests},
		{Status: http.StatusBadGateway},
		{Status: http.StatusNotFound, Body: justUnsealed},
	} {
		rule.Times = 2
		fault := proxy.Inject(rule)
		last = put(t, s, name, last.Version, fmt.Sprint(i))
		if fault.Hits() != 2 || kv.Versions(fullName) != i+1 || wantValue(t, s, fmt.Sprint(i)).Version != last.Version {
			t.Fatalf("fault %d was met %d times, and left %d versions", i, fault.Hits(), kv.Versions(fullName))
		}
	}

	// A write whose reply was lost has succeeded, although another has followed it.
	proxy.Inject(vault.Rule{Call: write, Times: 1, LoseReply: true, After: func() { kv.Edit(fullName, "theirs") }})
	put(t, s, name, last.Version, "ours")
	last = wantValue(t, s, "theirs")
	proxy.Inject(vault.Rule{Call: write, Times: 1, Before: func() { kv.Edit(fullName, "first") }})
	wantError(t, tryPut(t, s, name, last.Version, "second"), store.ErrConflict)

	for body, kind := range map[string]error{justUnsealed: store.ErrUnavailable, "<h1>Not Found</h1>": nil, `{"warnings":["x"]}`: nil, `{}`: nil} {
		fault := proxy.Inject(vault.Rule{Status: http.StatusNotFound, Body: body})
		wantEveryCallToFail(t, s, kind, "status 404")
		fault.Remove()
	}
}

func TestDeleteVersionAfter(t *testing.T) {
	kv := newKV(t)
	var log bytes.Buffer
	s := openKV(t, kv.Mount, kvstore.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	first := put(t, s, name, "", "one")
	kv.Call(t, http.MethodPost, kv.Mount+"/config", vault.Fields{"delete_version_after": "1h", "cas_required": true}, nil)
	wantError(t, tryPut(t, s, "prod/new", "", "x"), nil, "would delete it after 1h", "delete_version_after=0s")

	// A rotation is not held up.
	put(t, s, name, first.Version, "two")
	wantValue(t, s, "two")
	must(t, s.Probe(t.Context(), name))
	if strings.Count(log.String(), "Vault will delete") != 1 {
		t.Errorf("want one warning, and got:\n%s", &log)
	}

	kv.Call(t, http.MethodPost, kv.Mount+"/config", vault.Fields{"delete_version_after": "0s"}, nil)
	must(t, s.Restore(t.Context(), name))
	log.Reset()
	wantValue(t, openKV(t, kv.Mount, kvstore.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}), "two")
	if log.Len() > 0 {
		t.Errorf("the warning's advice did not help:\n%s", &log)
	}
}

func TestTagsAreCustomMetadata(t *testing.T) {
	kv := newKV(t)
	type tags = map[string]string
	before := store.Settings{Tags: tags{"team": "a", "old": "x"}}
	put(t, openKV(t, kv.Mount, kvstore.Config{Settings: before}), name, "", "one")
	if got := kv.Metadata(fullName).Tags; !maps.Equal(got, before.Tags) {
		t.Errorf("a new secret has the tags %v", got)
	}
	kv.CLI(t, "kv", "metadata", "patch", "-mount", kv.Mount, "-custom-metadata", "theirs=kept", fullName)

	s := openKV(t, kv.Mount, kvstore.Config{Settings: store.Settings{Tags: tags{"team": "b"}}})
	if lacks := pkitest.Must(s.Describe(t.Context(), name)).Lacks.Tags; !maps.Equal(lacks, tags{"team": "b"}) {
		t.Errorf("the secret is said to lack %v", lacks)
	}
	must(t, s.Configure(t.Context(), name, before))
	described := pkitest.Must(s.Describe(t.Context(), name))
	if !maps.Equal(described.Settings.Tags, tags{"team": "b", "theirs": "kept"}) || described.Lacks.Tags != nil {
		t.Errorf("after Configure: %+v", described)
	}

	for phrase, settings := range map[string]store.Settings{
		"kms_key_id":      {KMSKeyID: "alias/pki"},
		"replica_regions": {ReplicaRegions: []string{"eu-west-1"}},
		`"empty"`:         {Tags: tags{"empty": ""}},
		`"long"`:          {Tags: tags{"long": strings.Repeat("x", 513)}},
	} {
		_, err := kvstore.New(kvstore.Config{Address: kvstore.Address{Mount: kv.Mount}, Prefix: store.DefaultPrefix, Settings: settings})
		wantError(t, err, nil, phrase)
	}
}
