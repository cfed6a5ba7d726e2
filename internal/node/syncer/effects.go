package syncer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// A step is the rollout.Effects of the decision on it.
var _ rollout.Effects = (*step)(nil)

// republish is how soon an agent puts back an annotation that someone removed.
const republish = 10 * time.Minute

func (s *step) RestoreFiles() error {
	var errs []error
	for _, name := range s.facts.Aside {
		errs = append(errs, leaves.PutBack(s.Host, name))
	}
	for _, leaf := range s.facts.Leaves {
		errs = append(errs, leaves.PutBack(s.Host, leaf.Remove...))
	}
	return errors.Join(errs...)
}

func (s *step) Remember(memory rollout.Memory) error {
	var serverToken *identity.Token
	if s.stored != nil {
		serverToken = s.stored.ServerToken
	}
	return state.UpdateJournal(s.Host, func(journal *state.Journal) {
		journal.Remember(memory, serverToken)
		if s.view.Cluster != nil {
			journal.Peers = s.servers.URLs
		}
	})
}

func (s *step) Recall() (rollout.Memory, error) {
	journal, err := state.LoadJournal(s.Host)
	return journal.Memory, err
}

func (s *step) Publish(ctx context.Context, published rollout.Report) error {
	if !s.facts.IsAgent {
		return s.api.PublishServer(ctx, s.servers, published, s.Now())
	}
	upToDate := published == s.published && s.Now().Sub(s.publishedAt) < republish
	if !s.hasAPI() || upToDate {
		return nil
	}
	if err := s.api.PublishAgent(ctx, s.facts.Name, published); err != nil {
		return err
	}
	s.published = published
	s.publishedAt = s.Now()
	return nil
}

func (s *step) SwapLock(ctx context.Context, next rollout.Lock) error {
	return s.api.SwapLock(ctx, s.lock, next, s.view.Now)
}

func (s *step) Configure(tokens rollout.TokenFiles) error { return s.findings.Configure(tokens) }

func (s *step) ReplaceFiles(files rollout.Replacement) error { return s.findings.ReplaceFiles(files) }

func (s *step) Submit(ctx context.Context, round rollout.Round) error {
	return s.findings.Submit(ctx, round)
}

func (s *step) PrepareRestart(renew []string) error {
	if s.findings.BeforeRestart != nil {
		if err := s.findings.BeforeRestart(); err != nil {
			return err
		}
	}
	var aside []string
	if !s.findings.NothingAside {
		aside = slices.Clone(s.facts.Aside)
	}
	for _, leaf := range s.inventory.Leaves {
		if len(renew) > 0 && !leaf.Watched {
			aside = append(aside, leaf.Remove...)
		}
	}
	return leaves.SetAside(s.Host, aside...)
}

func (s *step) Restart(ctx context.Context) error { return s.Restarter.Restart(ctx, s.facts.Service) }
