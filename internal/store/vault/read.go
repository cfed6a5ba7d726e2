package vault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// currentVersion is the number by which Vault takes the current version.
const currentVersion = 0

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, name string) (secret store.Secret, err error) {
	err = s.withKey("reading", name, func(k key) error {
		current, err := s.readCurrent(ctx, k)
		if err != nil {
			return err
		}
		if !current.exists() {
			return s.absent(ctx)
		}
		secret = current.secret(k)
		return nil
	})
	return secret, err
}

// readCurrent returns the zero entry for an absent secret, and an error for a hidden one.
func (s *Store) readCurrent(ctx context.Context, k key) (entry, error) {
	current, err := s.read(ctx, k, currentVersion)
	if err != nil {
		return entry{}, err
	}
	if current.hidden() {
		return entry{}, hiddenError(k, current.Info)
	}
	s.warnOfDeletion(ctx, k, current.Info)
	return current, nil
}

func (s *Store) read(ctx context.Context, k key, version int) (entry, error) {
	path := k.under("data")
	if version != currentVersion {
		path += "?version=" + strconv.Itoa(version)
	}
	var reply struct{ Data entry }
	err := s.get(ctx, path, &reply)
	if hidden, ok := notFound(err); ok {
		return hidden, nil
	}
	if err != nil {
		return entry{}, err
	}
	if !reply.Data.exists() {
		return entry{}, s.unexpectedReply(ctx)
	}
	return reply.Data, nil
}

// unexpectedReply explains a success that lacks what KV version 2 sends.
func (s *Store) unexpectedReply(ctx context.Context) error {
	if _, err := s.readMount(ctx); err != nil {
		return err
	}
	return errors.New("the reply names no version: check what stands between here and Vault")
}

// warnOfDeletion logs, once, that delete_version_after applies to a version.
func (s *Store) warnOfDeletion(ctx context.Context, k key, current versionInfo) {
	if current.Deletion == "" {
		return
	}
	if _, warned := s.warned.LoadOrStore(k.path+string(current.id()), true); warned {
		return
	}
	s.log.WarnContext(ctx, "Vault will delete a secret that the cluster needs", "secret", k.String(), "at", current.Deletion,
		"fix", "set delete_version_after to 0s on the mount and the secret, and then write the secret again or run `k3spki purge --undo`")
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) ([]string, error) {
	folder, err := store.Folder(dir)
	if err != nil {
		return nil, fmt.Errorf("listing secrets: %w", err)
	}
	if _, err := s.checkMount(ctx); err != nil {
		return nil, classify(err)
	}
	names, err := s.listBelow(ctx, folder)
	if err != nil {
		return nil, fmt.Errorf("listing the secrets in %q: %w", s.key(dir), classify(err))
	}
	slices.Sort(names)
	return names, nil
}

// listBelow lists a folder, whose name ends in a slash, and the folders in it.
func (s *Store) listBelow(ctx context.Context, folder string) ([]string, error) {
	var reply struct{ Data struct{ Keys []string } }
	err := s.get(ctx, s.key(folder).under("metadata")+"?list=true", &reply)
	if _, empty := notFound(err); empty {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var names []string
	for _, child := range reply.Data.Keys {
		name, isFolder := strings.CutSuffix(folder+child, "/")
		if store.CheckName(name) != nil {
			continue // No store could have written it.
		}
		if !isFolder {
			names = append(names, name)
			continue
		}
		below, err := s.listBelow(ctx, name+"/")
		if err != nil {
			return nil, err
		}
		names = append(names, below...)
	}
	return names, nil
}
