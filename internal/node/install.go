package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// InstallOptions are the flags of install that are not recorded.
type InstallOptions struct {
	// TokenGeneration picks an earlier server password, to restore a snapshot. 0 is the current one.
	TokenGeneration int
	// NewLineage accepts records that were made anew since the last install.
	NewLineage bool
	// FounderTerm is how long this server gets to come up, if it is elected to found the cluster.
	FounderTerm time.Duration
	// Timeout bounds all waiting.
	Timeout time.Duration
	DryRun  bool
	Now     func() time.Time
}

// Install is the node that a Driver is to install.
type Install struct {
	InstallOptions

	Host   host.Host
	Finder *service.Finder
	Ledger *ledger.Ledger
	Log    *slog.Logger
	// Profile is the recorded one, with what was asked for now laid over it.
	Profile state.Profile
	// ProfileLost is set for a node that has joined, but whose profile is missing
	// or cannot be used. Profile then has only the flags, the distribution and the role.
	ProfileLost bool
	// Founds is set once this server has been elected to found the cluster.
	Founds bool

	// trust is the store's CAs, once they have been read.
	trust *identity.Trust
}

// IsServer reports whether the node is a Kubernetes server.
func (in Install) IsServer() bool { return in.Profile.Role == identity.RoleServer }

// Fetcher returns one that reads the records again, and accepts none older than stored.
func (in Install) Fetcher(stored records.Records) records.Fetcher {
	return records.Fetcher{Ledger: in.Ledger, Seen: stored.Seen, Log: in.Log}
}

// Plan is what install is to do to a node.
type Plan struct {
	// Remove has files that could stop the service's start. They go first.
	Remove []string
	// Files are written all or nothing, in their order.
	Files []host.File
	// Profile is recorded with the files.
	Profile state.Profile
	// Finish, if set, comes last. It writes the files in Finishing by itself.
	Finish    func(context.Context) error
	Finishing []host.File
}

// JoinedTimeout is how long a node that can start without an answer waits for one.
const JoinedTimeout = 10 * time.Second

// Install gives the node its share of the cluster's identity, before its service
// starts. It returns the files that changed, or would in a dry run; a second run
// changes nothing. configure lays further flags over the node's profile.
func (t Target) Install(ctx context.Context, options InstallOptions, configure func(*state.Profile) error) ([]host.File, error) {
	if err := t.refuseIfLeft(); err != nil && !t.Role.OfEtcd() {
		return nil, err
	}
	in, lost := t.recall(options)
	if newer := state.CheckFormats(t.Host, cmp.Or(t.Role, in.Profile.Role)); newer != nil {
		return t.startAfterDowngrade(ctx, in, newer)
	}
	if lost != nil && !t.Drivers.hasJoined(in) {
		return nil, lost
	}
	if in.Profile.Cluster == "" && !in.ProfileLost {
		return nil, errNoCluster
	}
	var err error
	if in.Profile.Role, err = t.chooseRole(in.Profile.Role, in.Finder); err != nil {
		return nil, err
	}
	if t.Drivers.hasJoined(in) {
		t.Drivers.clearDamage(in)
	}
	if lost != nil {
		t.Log.Warn("what install recorded of this node is lost", "reason", lost)
	}
	written, err := t.install(ctx, &in, configure)
	if err != nil && t.Drivers.mayStartDespite(in, err) {
		return t.Drivers.startAsItIs(ctx, in, err), nil
	}
	return written, err
}

// install brings in up to date as it goes.
func (t Target) install(ctx context.Context, in *Install, configure func(*state.Profile) error) ([]host.File, error) {
	var err error
	if in.Ledger, err = t.openLedger(ctx, in.Profile.Source); err != nil {
		return nil, err
	}
	if !in.Profile.Installed() {
		t.warnOfMissingLogin(in.Profile.Store)
	}
	if err := configure(&in.Profile); err != nil {
		return nil, err
	}
	if err := in.checkElection(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	founderSecret := t.Drivers.prefetchFounder(ctx, *in)
	stored, err := t.Drivers.fetch(ctx, *in)
	if err != nil {
		return nil, err
	}
	in.trust = stored.Trust
	plan, err := t.Drivers.plan(ctx, *in, stored, founderSecret)
	if err != nil {
		return nil, err
	}
	return in.apply(ctx, plan)
}

func (t Target) chooseRole(recorded identity.Role, finder *service.Finder) (identity.Role, error) {
	if recorded == identity.RoleServer && t.Role == identity.RoleAgent {
		return "", fmt.Errorf("this node was installed as a server, and as an agent would keep the cluster's keys; use a fresh machine, or delete what `k3spki check-image` names and %s",
			t.Host.Path(state.ProfilePath))
	}
	role := cmp.Or(t.Role, recorded)
	if role == "" {
		role = roleOfService(finder)
	}
	if role == "" {
		return "", Usagef("the node's role is not known; give --role, one of %v", identity.Roles())
	}
	return role, nil
}

func (d Drivers) plan(ctx context.Context, in Install, stored records.Records, founderSecret func() (founder.Stored, error)) (Plan, error) {
	var err error
	in.Profile.Distribution = stored.Trust.Distribution
	warnOfUnknownName(in.Log, in.Finder, in.Profile.Distribution)
	in.warnOfAgent()
	if in.Profile.Autoscaling && specs.Of(in.Profile.Distribution).Launch.NodeNameFile == "" {
		return Plan{}, Usagef("--autoscaling is for k3s and RKE2, and this cluster runs %s; leave it out", in.Profile.Distribution)
	}
	if in.Founds, err = d.elect(ctx, in, stored, founderSecret); err != nil {
		return Plan{}, err
	}
	if err := stored.Trust.CheckClock(in.Now()); err != nil {
		if !d.hasJoined(in) {
			return Plan{}, err
		}
		in.Log.Warn("the stored CAs are not valid now", "reason", err)
	}
	plan, err := d[in.Profile.Distribution].Plan(ctx, in, stored)
	if err != nil {
		return Plan{}, err
	}
	plan.Profile.NoteCA(stored.Trust)
	profile, err := plan.Profile.File(in.Host)
	plan.Files = append(plan.Files, profile)
	return plan, err
}

func (d Drivers) planOffline(ctx context.Context, in Install) (Plan, error) {
	if planner, ok := d[in.Profile.Distribution].(OfflinePlanner); ok {
		return planner.PlanOffline(ctx, in)
	}
	return Plan{}, nil
}

// needsStore reports whether even a node that has joined must not start without the store.
func (in Install) needsStore() bool {
	return in.TokenGeneration != 0 || in.NewLineage || in.HoldsClaim()
}

// fetch reads the node's records. A node that can start without them does not wait long.
func (d Drivers) fetch(ctx context.Context, in Install) (records.Records, error) {
	canDoWithout := !in.needsStore() && d.hasJoined(in)
	if canDoWithout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, JoinedTimeout)
		defer cancel()
	}
	fetcher := records.Fetcher{Ledger: in.Ledger, Seen: in.Profile.Seen, NewLineage: in.NewLineage, Log: in.Log, Check: in.checkRole}
	stored, err := fetcher.Await(ctx, in.Profile.Reads()...)
	switch {
	case err == nil:
		return stored, nil
	case canDoWithout:
		return stored, fmt.Errorf("the store cannot be used: %w", err)
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
		return stored, fmt.Errorf("%w; nothing was written, and --timeout sets how long to wait", err)
	}
	return stored, err
}

// checkRole fails if the cluster's distribution has no such role as this node's.
func (in Install) checkRole(trust *identity.Trust) error {
	if slices.Contains(trust.Distribution.Roles(), in.Profile.Role) {
		return nil
	}
	return fmt.Errorf("cluster %q runs %s, which has no role %q; etcd and etcd-client are for a cluster with distribution = \"etcd\", and server and agent for the others",
		in.Profile.Cluster, trust.Distribution, in.Profile.Role)
}

// apply returns the files that it changed, or would in a dry run.
func (in Install) apply(ctx context.Context, plan Plan) ([]host.File, error) {
	changed, err := in.Host.Changed(plan.Files)
	if err != nil {
		return nil, err
	}
	written := slices.Concat(changed, plan.Finishing)
	if in.DryRun {
		return written, nil
	}
	for _, name := range plan.Remove {
		in.Log.Info("removing a file that a rotation may have left behind; the start takes it from the datastore", "file", name)
		if err := in.Host.Remove(name); err != nil {
			return nil, err
		}
	}
	if err := in.Host.Write(changed); err != nil {
		return nil, err
	}
	if plan.Finish == nil {
		return written, nil
	}
	// The timeout is for waiting, and must not cut this short.
	return written, plan.Finish(context.WithoutCancel(ctx))
}
