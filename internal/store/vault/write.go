package vault

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// maxLookBack bounds the search for a version that was rolled back. Vault keeps
// ten by default.
const maxLookBack = 100

// Put implements store.Store. It reads first, since Vault's check-and-set goes
// by the number alone. That would pass for a secret that was removed and made
// again, and for a deleted one.
func (s *Store) Put(ctx context.Context, name string, w store.Write) (secret store.Secret, err error) {
	err = s.withKey("writing", name, func(k key) error {
		if err := store.CheckValue(w.Value); err != nil {
			return err
		}
		if _, err := s.checkMount(ctx); err != nil {
			return err
		}
		current, err := s.readCurrent(ctx, k)
		switch {
		case err != nil:
			return err
		case current.holds(w.Value):
			secret = current.secret(k)
		case !current.exists() && w.Base == "":
			secret, err = s.create(ctx, k, w.Value)
		case current.exists() && w.Base == current.Info.id():
			secret, err = s.update(ctx, k, current, w)
		default:
			return store.ErrConflict
		}
		return err
	})
	return secret, err
}

func (e entry) holds(value []byte) bool {
	return e.exists() && !e.hidden() && bytes.Equal(e.value(), value)
}

func (s *Store) create(ctx context.Context, k key, value []byte) (store.Secret, error) {
	if err := s.checkRetention(ctx); err != nil {
		return store.Secret{}, err
	}
	secret, err := s.writeAfter(ctx, k, 0, value)
	if err != nil {
		return store.Secret{}, err
	}
	if err := s.changeTags(ctx, k, s.tagChanges(nil, nil)); err != nil {
		return store.Secret{}, fmt.Errorf("the value is stored, but not its tags: %w", err)
	}
	return secret, nil
}

func (s *Store) update(ctx context.Context, k key, current entry, w store.Write) (store.Secret, error) {
	newest, err := s.newestRolledBack(ctx, k, current)
	if err != nil {
		return store.Secret{}, err
	}
	mayFollow := !newest.exists() || (w.Supersedes != nil && w.Supersedes(newest.value()))
	if !mayFollow {
		return store.Secret{}, fmt.Errorf(
			"%w: %w, and this write cannot follow the newer one, which nodes may have installed; make that current again with `vault kv rollback -mount=%s -version=%d %s`",
			store.ErrConflict, store.ErrRolledBack, k.mount, newest.Info.Number, k.path)
	}
	return s.writeAfter(ctx, k, current.Info.Number, w.Value)
}

// newestRolledBack returns the last version that k3spki wrote after the one of
// which current is a copy. It returns the zero entry if there is none to read.
func (s *Store) newestRolledBack(ctx context.Context, k key, current entry) (entry, error) {
	original := current.writtenAs()
	if original == 0 {
		return entry{}, nil
	}
	floor := max(original, current.Info.Number-maxLookBack)
	for number := current.Info.Number - 1; number > floor; number-- {
		earlier, err := s.read(ctx, k, number)
		if err != nil || !earlier.exists() {
			return entry{}, err
		}
		if earlier.writtenAs() == number {
			return earlier, nil
		}
	}
	return entry{}, nil
}

// writeAfter stores value as the version after parent.
func (s *Store) writeAfter(ctx context.Context, k key, parent int, value []byte) (store.Secret, error) {
	body := map[string]any{
		"options": map[string]int{"cas": parent},
		"data":    map[string]string{valueField: string(value), writtenAsField: strconv.Itoa(parent + 1)},
	}
	var reply struct{ Data versionInfo }
	err := s.client.Do(ctx, api.Request{Method: http.MethodPost, Path: k.under("data"), Body: body}, &reply)
	switch {
	case says(err, "check-and-set parameter did not match"):
		return s.afterConflict(ctx, k, parent, value)
	case err != nil:
		return store.Secret{}, err
	case reply.Data.Number != parent+1:
		return store.Secret{}, s.unexpectedReply(ctx)
	}
	s.warnOfDeletion(ctx, k, reply.Data)
	return store.Secret{Value: value, Version: reply.Data.id(), ARN: k.String()}, nil
}

// afterConflict finds out who came first. It was this very write if its reply
// was lost and it was sent again.
func (s *Store) afterConflict(ctx context.Context, k key, parent int, value []byte) (store.Secret, error) {
	winner, err := s.read(ctx, k, parent+1)
	if err != nil {
		return store.Secret{}, err
	}
	if !winner.holds(value) {
		return store.Secret{}, store.ErrConflict
	}
	return winner.secret(k), nil
}
