package vault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// The limits of custom_metadata.
const (
	maxTags     = 64
	maxTagName  = 128
	maxTagValue = 512
)

// checkSettings refuses, before anything is written, what Vault cannot give a secret.
func checkSettings(settings store.Settings) error {
	switch {
	case settings.KMSKeyID != "":
		return errors.New("kms_key_id is for Secrets Manager, and Vault encrypts with its own keys: take it out")
	case len(settings.ReplicaRegions) > 0:
		return errors.New("replica_regions is for Secrets Manager, and Vault has its own replication: take it out")
	case len(settings.Tags) > maxTags:
		return fmt.Errorf("there are %d tags, and Vault takes %d: take some out", len(settings.Tags), maxTags)
	}
	for name, value := range settings.Tags {
		if !isTagText(name, maxTagName) || !isTagText(value, maxTagValue) {
			return fmt.Errorf("tag %.40q does not fit Vault, which takes a name of 1 to %d bytes and a value of 1 to %d, all printable",
				name, maxTagName, maxTagValue)
		}
	}
	return nil
}

func isTagText(text string, limit int) bool {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	return text != "" && len(text) <= limit && !strings.ContainsFunc(text, unprintable)
}

// Configure implements store.Store.
func (s *Store) Configure(ctx context.Context, name string, previous store.Settings) error {
	return s.withLive(ctx, "configuring", name, func(k key, m metadata) error {
		return s.changeTags(ctx, k, s.tagChanges(m.Tags, previous.Tags))
	})
}

// missingTags returns those of the store's tags that have lacks, or nil.
func (s *Store) missingTags(have map[string]string) map[string]string {
	missing := map[string]string{}
	for name, value := range s.tags {
		if have[name] != value {
			missing[name] = value
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return missing
}

// tagChanges returns a JSON merge patch, in which nil removes a tag. It leaves
// alone any tag that is neither wanted nor in previous.
func (s *Store) tagChanges(have, previous map[string]string) map[string]*string {
	changes := map[string]*string{}
	for name, value := range s.missingTags(have) {
		changes[name] = &value
	}
	for name := range previous {
		_, present := have[name]
		_, wanted := s.tags[name]
		if present && !wanted {
			changes[name] = nil
		}
	}
	return changes
}

func (s *Store) changeTags(ctx context.Context, k key, changes map[string]*string) error {
	if len(changes) == 0 {
		return nil
	}
	body := map[string]any{"custom_metadata": changes}
	return s.client.Do(ctx, api.Request{Method: http.MethodPatch, Path: k.under("metadata"), Body: body}, nil)
}
