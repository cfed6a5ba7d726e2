package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// mountCheckLifetime lets one check serve a whole plan, and still has a node
// notice that its mount was replaced.
const mountCheckLifetime = time.Minute

// checkedMount is a mount that was found to be KV version 2.
type checkedMount struct {
	id string
	at time.Time
}

// checkMount returns the mount's id, if it is KV version 2. A version 1 mount
// answers every read as if the secret were absent, and takes every write
// whatever its check-and-set, so both rest on this.
func (s *Store) checkMount(ctx context.Context) (id string, err error) {
	s.mu.Lock()
	checked := s.checked
	s.mu.Unlock()
	if checked.id != "" && time.Since(checked.at) < mountCheckLifetime {
		return checked.id, nil
	}
	id, err = s.readMount(ctx)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checked = checkedMount{id: id, at: time.Now()}
	return id, nil
}

// readMount asks as `vault kv` does, which any token with a right in the mount may.
func (s *Store) readMount(ctx context.Context) (id string, err error) {
	var reply struct {
		Data struct {
			Type, Path, UUID, Accessor string
			Options                    struct{ Version string }
		}
	}
	err = s.get(ctx, "sys/internal/ui/mounts/"+s.mount, &reply)
	mount := reply.Data
	id = cmp.Or(mount.UUID, mount.Accessor)
	switch {
	case says(err, "preflight capability check"):
		return "", fmt.Errorf("%w: %s has no such mount as %q, or the token has no right in it: check `vault secrets list`, the namespace and the token's policies",
			api.ErrDenied, s.client.Settings().Address, s.mount)
	case err != nil:
		return "", fmt.Errorf("checking the mount %q: %w", s.mount, err)
	case id == "":
		return "", fmt.Errorf("%s does not describe the mount %q: check that this is Vault's address", s.client.Settings().Address, s.mount)
	case mount.Path != s.mount+"/":
		return "", fmt.Errorf("%q is a folder in the mount %q: name the mount alone, and put the rest in the name prefix", s.mount, mount.Path)
	case mount.Type != "kv":
		return "", fmt.Errorf("the mount %q is of type %q: name one that `vault secrets enable kv-v2` made", s.mount, mount.Type)
	case mount.Options.Version != "2":
		return "", fmt.Errorf("the mount %q is KV version 1, which has no check-and-set: use another, or run `vault kv enable-versioning %[1]s`", s.mount)
	}
	return id, nil
}

// checkRetention refuses a mount that deletes every version after a while, the
// current one too. A caller who may not read the setting is let through.
func (s *Store) checkRetention(ctx context.Context) error {
	var reply struct {
		Data struct {
			DeleteVersionAfter string `json:"delete_version_after"`
		}
	}
	err := s.get(ctx, s.mount+"/config", &reply)
	if errors.Is(err, api.ErrDenied) {
		return nil
	}
	if err != nil {
		return err
	}
	after, _ := time.ParseDuration(reply.Data.DeleteVersionAfter)
	if after > 0 {
		return fmt.Errorf("the mount would delete it after %s: use another, or run `vault write %s/config delete_version_after=0s`", after, s.mount)
	}
	return nil
}

func (s *Store) get(ctx context.Context, path string, reply any) error {
	return s.client.Do(ctx, api.Request{Method: http.MethodGet, Path: path}, reply)
}

// absent returns store.ErrNotFound, unless the mount cannot be believed.
func (s *Store) absent(ctx context.Context) error {
	if _, err := s.checkMount(ctx); err != nil {
		return err
	}
	return store.ErrNotFound
}

// says reports whether err is a reply from Vault with the phrase.
func says(err error, phrase string) bool {
	status, ok := errors.AsType[*api.StatusError](err)
	return ok && status.Says(phrase)
}
