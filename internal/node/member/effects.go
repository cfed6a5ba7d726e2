package member

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/journal"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// republish is how soon an agent puts back an annotation that someone removed.
const republish = 10 * time.Minute

func (l *look) Tidy() error {
	var errs []error
	for _, name := range l.facts.Aside {
		errs = append(errs, leaves.PutBack(l.Host, name))
	}
	for _, leaf := range l.facts.Leaves {
		errs = append(errs, leaves.PutBack(l.Host, leaf.Remove...))
	}
	return errors.Join(errs...)
}

func (l *look) Remember(memory rollout.Memory) error {
	var token *identity.Token
	if l.stored != nil {
		token = l.stored.ServerToken
	}
	return journal.Update(l.Host, func(j *journal.Journal) {
		if j.Remember(memory, token); l.view.Cluster != nil {
			j.Peers = l.roster.URLs
		}
	})
}

func (l *look) Recall() (rollout.Memory, error) {
	j, err := journal.Load(l.Host)
	return j.Memory, err
}

func (l *look) Publish(ctx context.Context, report rollout.Report) error {
	if !l.facts.Agent {
		return l.api.PublishServer(ctx, l.roster, report, l.Now())
	}
	if l.facts.Address == "" || report == l.published && l.Now().Sub(l.publishedAt) < republish {
		return nil
	}
	err := l.api.PublishAgent(ctx, l.facts.Name, report)
	if err == nil {
		l.published, l.publishedAt = report, l.Now()
	}
	return err
}

func (l *look) Swap(ctx context.Context, next rollout.Lock) error {
	return l.api.SwapLock(ctx, l.lock, next, l.view.Now)
}

func (l *look) Configure(config rollout.Config) error { return l.machine.Configure(config) }

func (l *look) Submit(ctx context.Context, round rollout.Round) error {
	return l.machine.Submit(ctx, round)
}

func (l *look) Prime(renew []string) error {
	aside := slices.Clone(l.facts.Aside)
	for _, leaf := range l.found.Leaves {
		if len(renew) > 0 && !leaf.Watched {
			aside = append(aside, leaf.Remove...)
		}
	}
	if err := l.machine.Prime(); err != nil {
		return err
	}
	return leaves.SetAside(l.Host, aside...)
}

func (l *look) Restart(ctx context.Context) error { return l.Restarter.Restart(ctx, l.facts.Service) }
