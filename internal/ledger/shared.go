package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// shareFor bounds the age of a shared read. It matters in an apply that only
// reads data sources, perhaps before and after a long wait.
const shareFor = 30 * time.Second

// SharedReads lets the resources and data sources of one plan share their reads
// of trust and status. The zero value is ready for use, and nil shares nothing.
type SharedReads struct {
	mu      sync.Mutex
	stopped bool
	byName  map[string]sharedRead
}

type sharedRead struct {
	started time.Time
	result  func() (store.Secret, error)
}

// Stop ends the sharing for good. Call it before anything writes or waits.
func (s *SharedReads) Stop() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.byName = nil
}

// share returns a recent read of name, which may be under way, or else read.
func (s *SharedReads) share(name string, now time.Time, read func() (store.Secret, error)) func() (store.Secret, error) {
	if s == nil {
		return read
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return read
	}
	if earlier, ok := s.byName[name]; ok && now.Sub(earlier.started) < shareFor {
		return earlier.result
	}
	if s.byName == nil {
		s.byName = map[string]sharedRead{}
	}
	s.byName[name] = sharedRead{started: now, result: sync.OnceValues(read)}
	return s.byName[name].result
}

// getShared is for a secret that holds no key, and a caller that will not retry.
func (l *Ledger) getShared(ctx context.Context, name string) (store.Secret, error) {
	read := func() (store.Secret, error) { return l.Store.Get(ctx, name) }
	return l.Shared.share(name, l.Now(), read)()
}

// peekShared is getShared for the report. To miss the first one by a moment is no
// worse than to have asked a moment earlier, so its absence needs no second call.
func (l *Ledger) peekShared(ctx context.Context, name string) (store.Secret, error) {
	peeker, ok := l.Store.(store.Peeker)
	if !ok {
		return l.getShared(ctx, name)
	}
	read := func() (store.Secret, error) { return peeker.Peek(ctx, name) }
	return l.Shared.share(name, l.Now(), read)()
}

// fetchTrust is fetch for the trust record, with a read that others may share.
func (l *Ledger) fetchTrust(ctx context.Context) (reading, error) {
	secret, err := l.getShared(ctx, l.Name(identity.KindTrust))
	return l.interpret(identity.KindTrust, secret, err)
}

// fetchOnce is fetch for a caller that will not retry.
func (l *Ledger) fetchOnce(ctx context.Context, kind identity.Kind) (reading, error) {
	if kind == identity.KindTrust {
		return l.fetchTrust(ctx)
	}
	return l.fetch(ctx, kind)
}

// Trust is Read for the trust record, with a read that others may share.
func (l *Ledger) Trust(ctx context.Context) (*identity.Trust, error) {
	found, err := l.fetchTrust(ctx)
	return intact[*identity.Trust](found, err)
}
