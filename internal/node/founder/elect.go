package founder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

// DefaultTerm is how long a founder has to come up, which may include pulling images.
const DefaultTerm = 10 * time.Minute

// memberTimeout bounds what the founder secret may cost a server that needs nothing from it.
const memberTimeout = 10 * time.Second

// Election is one server's part in the founding, before it starts.
type Election struct {
	Disk

	Ledger *ledger.Ledger
	// Term is how long this server gets, should it be the founder.
	Term time.Duration
	// Untouched is set if the identity was neither imported nor ever rotated.
	// Any other is taken to belong to a cluster that exists.
	Untouched bool
	// MayBeCopy is set if the other servers may each have their own copy of the store.
	MayBeCopy bool
	// Answers reports whether a server of this cluster is at the join address.
	Answers func(context.Context) (bool, error)
	// First, if set, gives the result of a Read that is already under way.
	First  func() (Stored, error)
	DryRun bool
	Log    *slog.Logger
}

// Outcome is what a server is to do.
type Outcome struct {
	// Founds is set for the one server that creates the datastore. All others join.
	Founds bool
	// Record is the founder secret that this was decided on.
	Record Record
}

// Run waits until this server may start. Give ctx a deadline.
func (e Election) Run(ctx context.Context) (Outcome, error) {
	run := &election{Election: e}
	if e.Server.HasDatastore() && !e.Host.Exists(ClaimPath) {
		ctx, cancel := context.WithTimeout(ctx, memberTimeout)
		defer cancel()
		if _, err := run.round(ctx); err != nil {
			e.Log.Warn("the founder secret cannot be used, and this server starts from its datastore without it", "reason", err)
		}
		return run.outcome, nil
	}
	err := records.Retry(ctx, e.Log, "the cluster to be founded", func() (bool, error) { return run.round(ctx) })
	return run.outcome, err
}

// election keeps the disk's state in memory too, as a dry run changes only that.
type election struct {
	Election

	held         Record
	hasDatastore bool
	outcome      Outcome
}

func (e *election) read(ctx context.Context) (Stored, error) {
	if first := e.First; first != nil {
		e.First = nil
		return first()
	}
	return Read(ctx, e.Ledger)
}

// round reads the secret once, and takes steps until it has an outcome or must wait.
func (e *election) round(ctx context.Context) (again bool, err error) {
	if e.held, err = e.Disk.held(e.Ledger.Cluster); err != nil {
		return false, err
	}
	e.hasDatastore = e.Server.HasDatastore()
	stored, err := e.read(ctx)
	var asked, answers bool
	for err == nil {
		now := e.Ledger.Now()
		next := facts{
			stored: stored.Record, held: e.held, hasDatastore: e.hasDatastore,
			untouched: e.Untouched, asked: asked, answers: answers, now: now,
		}.beforeStart()
		if e.needsSharedStore(next) {
			return false, errMayBeCopy
		}
		if next, err = e.unlessOnReplica(ctx, next); err != nil {
			break
		}
		switch next.step {
		case ask:
			if answers, err = e.Answers(ctx); err != nil {
				return true, err
			}
			asked = true
		case claim:
			stored, err = e.write(ctx, stored, stored.claimedBy(HostName(), e.held, e.Term, now))
			if err == nil {
				err = e.keep(stored.Record)
			}
		case mark:
			e.Log.Info("marking the cluster founded, as it " + next.reason)
			stored, err = e.write(ctx, stored, stored.Marked(HostName(), now))
		case settle, abandon:
			err = e.forget(next)
		case found:
			e.Log.Info("this server founds the cluster, and `k3spki founder confirm` must run beside it", "deadline", stamp(stored.StopAt))
			e.outcome = Outcome{Founds: true, Record: stored.Record}
			return false, e.keep(stored.Record)
		case join:
			e.outcome = Outcome{Record: stored.Record}
			return false, nil
		case wait, confirm, halt:
			return true, fmt.Errorf("cluster %q %s", e.Ledger.Cluster, next.reason)
		}
	}
	return mayPass(err), err
}

var errMayBeCopy = errors.New("no founder is elected on a directory store, as each server with its own copy would found a cluster of its own; " +
	"if all servers mount the same directory, set K3SPKI_SHARED_STORE=true or give --shared-store, and otherwise found the cluster by hand")

// needsSharedStore reports whether a step takes part in an election that a copy of
// the store would let every server win. To join, or to start again, needs none.
func (e *election) needsSharedStore(next decision) bool {
	if !e.MayBeCopy || e.hasDatastore {
		return false
	}
	awaitsOthers := next.step == wait && e.held.State != Claimed
	return next.step == claim || awaitsOthers
}

// unlessOnReplica returns next, unless that writes beside replicas. The founder
// secret is not replicated, so its absence there says nothing of the cluster.
func (e *election) unlessOnReplica(ctx context.Context, next decision) (decision, error) {
	if next.step != claim && next.step != mark {
		return next, nil
	}
	primary, err := e.Ledger.ReplicaOf(ctx, identity.KindCA)
	if err != nil || primary == "" {
		return next, err
	}
	if next.step == mark {
		return decision{step: join, reason: next.reason}, nil
	}
	reason := fmt.Sprintf("is read from a replica of %s, where no founder is elected, and no server answers; start one that has a datastore, or restore an etcd snapshot", primary)
	return decision{step: wait, reason: reason}, nil
}

func (e *election) write(ctx context.Context, over Stored, next Record) (Stored, error) {
	if e.DryRun {
		return Stored{Record: next}, nil
	}
	return over.Replace(ctx, e.Ledger, next)
}

func (e *election) keep(claim Record) error {
	known := claim.Serial == e.held.Serial
	e.held = claim
	if known || e.DryRun {
		return nil
	}
	return e.hold(e.Ledger.Cluster, claim)
}

func (e *election) forget(next decision) error {
	held := e.held
	e.held = Record{}
	if next.step == abandon {
		e.hasDatastore = false
	}
	switch {
	case e.DryRun && next.step == abandon:
		return errors.New("this server has lost its claim, and a real run would set its datastore aside: the cluster " + next.reason)
	case e.DryRun:
		return nil
	case next.step == settle:
		return e.release()
	}
	dir, err := e.setAside(held)
	if err == nil {
		e.Log.Warn("this server has lost its claim, so what it made is set aside: the cluster "+next.reason, "directory", dir)
	}
	return err
}

// HostName is how this machine signs a record.
func HostName() string {
	name, err := os.Hostname()
	if err != nil {
		return "unknown"
	}
	return name
}
