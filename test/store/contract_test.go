// Package store_test holds every back end to one contract, and each to what is
// particular to it.
package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

func TestMain(m *testing.M) {
	defer vault.Stop()
	moto.Main(m)
}

const name = "prod/roots"

// A backend is an empty place for secrets.
type backend struct {
	// open returns a new client, as another process would have.
	open func(prefix string) store.Store
	// edit changes k3spki/prod/roots without going through a store.
	edit func(value string)
}

var backends = map[string]func(t *testing.T) backend{
	"dir": func(t *testing.T) backend {
		path := filepath.Join(t.TempDir(), "not", "yet")
		return backend{
			open: func(prefix string) store.Store { return mustOpen(t, open.Config{Spec: "file:" + path, Prefix: prefix}) },
			edit: func(value string) {
				must(t, os.WriteFile(filepath.Join(path, "k3spki", name+".json"), []byte(value), 0o600))
			},
		}
	},
	"secretsmanager": func(t *testing.T) backend {
		aws := account(t)
		return backend{
			open: func(prefix string) store.Store { return mustOpen(t, open.Config{Prefix: prefix}) },
			edit: func(value string) { aws.Edit(fullName, value) },
		}
	},
	"vault": func(t *testing.T) backend {
		kv := newKV(t)
		return backend{
			open: func(prefix string) store.Store {
				return mustOpen(t, open.Config{Spec: "vault:" + kv.Mount, Prefix: prefix})
			},
			edit: func(value string) { kv.Edit(fullName, value) },
		}
	},
}

var contract = map[string]func(t *testing.T, s store.Store, b backend){
	"an absent secret is not found": func(t *testing.T, s store.Store, _ backend) {
		_, err := s.Get(t.Context(), name)
		wantError(t, err, store.ErrNotFound, name)
		wantError(t, s.Probe(t.Context(), name), store.ErrNotFound, name)
		wantError(t, s.Configure(t.Context(), name, store.Settings{}), store.ErrNotFound)
		wantError(t, s.Delete(t.Context(), name, 7), store.ErrNotFound)
		wantError(t, s.Restore(t.Context(), name), store.ErrNotFound)
		wantList(t, s, "prod")
		wantList(t, s, "")
	},

	"values come back unaltered": func(t *testing.T, s store.Store, b backend) {
		var last store.Secret
		for _, value := range []string{"{}", "\ufeff{\"é\": \"<&\\n\"}\r\n\x00", strings.Repeat("x", store.MaxSize)} {
			written := put(t, s, name, last.Version, value)
			got := wantValue(t, b.open(""), value)
			must(t, s.Probe(t.Context(), name))
			if got.Version != written.Version || got.Version == last.Version || got.ARN != written.ARN || !strings.Contains(got.ARN, name) {
				t.Fatalf("after version %s, wrote %s at %s and read %s at %s", last.Version, written.Version, written.ARN, got.Version, got.ARN)
			}
			last = got
		}
	},

	"a description names the current version": func(t *testing.T, s store.Store, b backend) {
		_, err := s.Describe(t.Context(), name)
		wantError(t, err, store.ErrNotFound, name)
		first := put(t, s, name, "", "one")
		described, err := b.open("").Describe(t.Context(), name)
		must(t, err)
		if described.Version != first.Version || described.ARN != first.ARN || described.ReplicaOf != "" {
			t.Fatalf("wrote %s at %s, and got the description %+v", first.Version, first.ARN, described)
		}
		b.edit("two")
		described, err = s.Describe(t.Context(), name)
		must(t, err)
		if described.Version == first.Version || described.Version != wantValue(t, s, "two").Version {
			t.Fatalf("after an edit of %s, got the description %+v", first.Version, described)
		}
		must(t, s.Delete(t.Context(), name, 7))
		_, err = s.Describe(t.Context(), name)
		wantError(t, err, store.ErrScheduled, name)
	},

	"a write from any other base conflicts": func(t *testing.T, s store.Store, _ backend) {
		first := put(t, s, name, "", "one")
		put(t, s, name, first.Version, "two")
		for _, base := range []store.Version{"", first.Version, "never-a-version"} {
			wantError(t, tryPut(t, s, name, base, "late"), store.ErrConflict, name)
		}
		wantError(t, tryPut(t, s, name, "", "one"), store.ErrConflict)
		wantError(t, tryPut(t, s, "prod/absent", first.Version, "late"), store.ErrConflict)
		wantValue(t, s, "two")
	},

	"repeating a write succeeds": func(t *testing.T, s store.Store, _ backend) {
		var base store.Version
		for _, value := range []string{"one", "two"} {
			first, again := put(t, s, name, base, value), put(t, s, name, base, value)
			if first.Version != again.Version {
				t.Fatalf("repeating made version %s after %s", again.Version, first.Version)
			}
			base = first.Version
		}
	},

	"an edit by hand is seen and can be written over": func(t *testing.T, s store.Store, b backend) {
		first := put(t, s, name, "", "one")
		b.edit("damaged")
		wantError(t, tryPut(t, s, name, first.Version, "two"), store.ErrConflict)
		put(t, s, name, wantValue(t, s, "damaged").Version, "one")
		wantValue(t, s, "one")
	},

	"one of several racing writers wins": func(t *testing.T, s store.Store, b backend) {
		var base store.Version
		for round := range 3 {
			var winners sync.Map
			var wins atomic.Int32
			race(6, b, func(i int, own store.Store) {
				value := fmt.Sprint(round, "-", i)
				switch err := tryPut(t, own, name, base, value); {
				case err == nil:
					wins.Add(1)
					winners.Store(value, true)
				case !errors.Is(err, store.ErrConflict):
					t.Error(err)
				}
			})
			got, err := s.Get(t.Context(), name)
			must(t, err)
			if _, won := winners.Load(string(got.Value)); !won || wins.Load() != 1 {
				t.Fatalf("round %d had %d winners and stored %q", round, wins.Load(), got.Value)
			}
			base = got.Version
		}
	},

	"every write that succeeds counts once": func(t *testing.T, s store.Store, b backend) {
		const writers, each = 4, 3
		put(t, s, name, "", "0 nobody")
		race(writers, b, func(i int, own store.Store) {
			for done := 0; done < each; {
				got, err := own.Get(t.Context(), name)
				if err == nil {
					n, _ := strconv.Atoi(strings.Fields(string(got.Value))[0])
					err = tryPut(t, own, name, got.Version, fmt.Sprint(n+1, " by ", i))
				}
				if err == nil {
					done++
				} else if !errors.Is(err, store.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
		got, err := s.Get(t.Context(), name)
		must(t, err)
		if !strings.HasPrefix(string(got.Value), fmt.Sprint(writers*each, " ")) {
			t.Fatalf("%d increments gave %q", writers*each, got.Value)
		}
	},

	"a scheduled secret is neither absent nor writable, and comes back": func(t *testing.T, s store.Store, _ backend) {
		first := put(t, s, name, "", "one")
		must(t, s.Restore(t.Context(), name))
		must(t, s.Delete(t.Context(), name, 7))
		must(t, s.Delete(t.Context(), name, 30))
		wantScheduled(t, s, first.Version)
		wantList(t, s, "prod", name)
		must(t, s.Restore(t.Context(), name))
		if got := wantValue(t, s, "one"); got.Version != first.Version {
			t.Fatalf("restored version %s, want %s", got.Version, first.Version)
		}
		put(t, s, name, first.Version, "two")
	},

	"lists and prefixes keep to themselves": func(t *testing.T, s store.Store, b backend) {
		for _, n := range []string{"prod/trust", "prod/certificates/a.b", "prod/ca", "prod-2/ca", "prod"} {
			put(t, s, n, "", "value")
		}
		other := b.open("k3spki-2/team")
		put(t, other, name, "", "other")
		wantList(t, s, "prod", "prod/ca", "prod/certificates/a.b", "prod/trust")
		wantList(t, s, "prod/certificates", "prod/certificates/a.b")
		wantList(t, other, "prod", name)
		wantList(t, other, "", name)
		if here := location(t, s); here == location(t, other) || here != location(t, b.open("k3spki")) {
			t.Fatalf("the location %q does not follow the prefix", here)
		}
	},

	"bad input is refused and changes nothing": func(t *testing.T, s store.Store, _ backend) {
		first := put(t, s, name, "", "one")
		for _, bad := range []string{"", "../out", "prod/../x", "/abs", "a//b", "a/", `a\b`, "a b", ".lock", "C:x", "é", strings.Repeat("a", 201)} {
			_, getErr := s.Get(t.Context(), bad)
			errs := []error{getErr, tryPut(t, s, bad, "", "x"), s.Delete(t.Context(), bad, 7), s.Restore(t.Context(), bad)}
			if bad != "" {
				_, listErr := s.List(t.Context(), bad)
				errs = append(errs, listErr)
			}
			for _, err := range errs {
				wantError(t, err, nil, strconv.Quote(bad))
			}
		}
		wantError(t, tryPut(t, s, name, first.Version, ""), nil, "empty")
		wantError(t, tryPut(t, s, name, first.Version, "\xff"), nil, "UTF-8")
		wantError(t, tryPut(t, s, name, first.Version, strings.Repeat("x", store.MaxSize+1)), nil, "at most 65536")
		wantError(t, s.Delete(t.Context(), name, 6), nil, "7 to 30")
		wantError(t, s.Delete(t.Context(), name, 31), nil, "7 to 30")
		wantValue(t, s, "one")
	},
}

func TestContract(t *testing.T) {
	for kind, fresh := range backends {
		for clause, check := range contract {
			t.Run(kind+"/"+clause, func(t *testing.T) {
				b := fresh(t)
				check(t, b.open(""), b)
			})
		}
	}
}

// race runs do n times at once, each with a client of its own.
func race(n int, b backend, do func(i int, own store.Store)) {
	var group sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		own := b.open("")
		group.Go(func() { <-start; do(i, own) })
	}
	close(start)
	group.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, c open.Config) store.Store {
	t.Helper()
	s, err := open.Store(t.Context(), c)
	must(t, err)
	return s
}

func put(t *testing.T, s store.Store, name string, base store.Version, value string) store.Secret {
	t.Helper()
	secret, err := s.Put(t.Context(), name, store.Write{Base: base, Value: []byte(value)})
	must(t, err)
	return secret
}

func tryPut(t *testing.T, s store.Store, name string, base store.Version, value string) error {
	_, err := s.Put(t.Context(), name, store.Write{Base: base, Value: []byte(value)})
	return err
}

func tryGet(t *testing.T, s store.Store) error {
	_, err := s.Get(t.Context(), name)
	return err
}

func location(t *testing.T, s store.Store) string {
	t.Helper()
	where, err := s.Location(t.Context())
	must(t, err)
	return where
}

func wantValue(t *testing.T, s store.Store, want string) store.Secret {
	t.Helper()
	got, err := s.Get(t.Context(), name)
	must(t, err)
	if string(got.Value) != want {
		t.Fatalf("read %.40q, want %.40q", got.Value, want)
	}
	return got
}

func wantList(t *testing.T, s store.Store, dir string, want ...string) {
	t.Helper()
	got, err := s.List(t.Context(), dir)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("listed %q below %s, want %q", got, dir, want)
	}
}

func wantScheduled(t *testing.T, s store.Store, base store.Version) {
	t.Helper()
	for _, err := range []error{
		tryGet(t, s), s.Probe(t.Context(), name), tryPut(t, s, name, "", "new"), tryPut(t, s, name, base, "new"), s.Configure(t.Context(), name, store.Settings{}),
	} {
		wantError(t, err, store.ErrScheduled, name, "k3spki purge --undo")
	}
}

// wantError checks that err is the given kind and no other (nil is none of
// them), and that it has each of the words.
func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %v %q", kind, words)
	}
	for _, sentinel := range []error{store.ErrNotFound, store.ErrConflict, store.ErrScheduled, store.ErrDenied, store.ErrUnavailable} {
		if errors.Is(err, sentinel) != errors.Is(kind, sentinel) {
			t.Fatalf("got %q, want the kind %v", err, kind)
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q does not say %q", err, word)
		}
	}
}
