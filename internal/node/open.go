package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/ended"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// SyncOptions are the settings of sync and status.
type SyncOptions struct {
	syncer.Settings

	// Interval is the time between two readings of the store.
	Interval time.Duration
	// FixedInterval is set if the user chose it, so that the cluster does not change it.
	FixedInterval bool
	// ReadOnly is set if nothing on the node may change.
	ReadOnly bool

	// withoutStore opens the node only to ask about its service.
	withoutStore bool
	// watched is set if the node stays open, so that others can rely on it.
	watched bool
}

// Sync is the node that a Driver is to open.
type Sync struct {
	syncer.Settings

	Host host.Host
	// Finder knows how the host's services run.
	Finder *service.Finder
	// Profile has only a distribution, and what the flags say, if install has never run.
	Profile state.Profile
	// DataDir is where the distribution's files were found, if they had to be looked for.
	DataDir string
	// Hostname is the last resort for the node's name.
	Hostname string
	// Poller returns the source of records for a node in a role. It is nil without a store.
	Poller func(identity.Role) (*records.Poller, error)
	// Reporter takes what Poller returned. It returns nil unless the node is to write the cluster's report.
	Reporter func(*records.Poller) *reporter.Reporter
	// Sweeper is nil unless the node is to delete the Nodes of terminated instances.
	Sweeper *ended.Sweeper
}

// Open returns what sync and status observe. A Kubernetes node that has an etcd
// role too is observed in both, unless one cluster was named.
func (t Target) Open(ctx context.Context, options SyncOptions) (loop.Node, error) {
	profile, err := t.checkedProfile()
	if stalled, ok := stall(err); ok {
		return stalled, nil
	}
	if err != nil {
		return nil, err
	}
	if err := t.checkDataDir(); err != nil {
		return nil, err
	}
	first, err := t.open(ctx, profile, options)
	if err != nil || profile.Role.OfEtcd() || t.Source.Cluster != "" {
		return first, err
	}
	etcd, err := state.LoadEtcdProfile(t.Host)
	if err != nil || etcd.Role == "" {
		return first, err
	}
	options.Restarter.Name = "" // --service names the first
	second, err := t.open(ctx, etcd, options)
	return loop.Both{first, second}, err
}

// checkedProfile is Profile, but also fails if sync could not use its other files, or the node is leaving.
func (t Target) checkedProfile() (state.Profile, error) {
	if err := t.checkStaying(); err != nil {
		return state.Profile{}, err
	}
	if newer := state.CheckFormats(t.Host, identity.Roles()...); newer != nil {
		return state.Profile{}, newer
	}
	profile, err := t.Profile()
	if err != nil {
		return profile, err
	}
	_, err = state.LoadJournal(t.Host)
	return profile, err
}

// open returns the node that profile describes, or else the one that is found on disk.
func (t Target) open(ctx context.Context, profile state.Profile, options SyncOptions) (loop.Node, error) {
	finder := service.NewFinder(t.Host, options.Restarter.Name, options.Restarter.Manager)
	found := Found{Distribution: profile.Distribution, DataDir: profile.DataDir}
	if found.Distribution == "" {
		var err error
		if found, err = t.detect(finder, "", profile.DataDir); err != nil {
			return nil, err
		}
		profile.Distribution = found.Distribution
		if profile.DataDir != "" {
			profile.DataDir = found.DataDir
		}
	}
	driver, known := t.Drivers[profile.Distribution]
	if !known {
		return nil, fmt.Errorf("sync and status do not look after %s", profile.Distribution)
	}
	warnOfUnknownName(t.Log, finder, profile.Distribution)
	options.Restarter.Host = t.Host
	hostname, _ := os.Hostname()
	return driver.Open(Sync{
		Settings: options.Settings,
		Host:     t.Host,
		Finder:   finder,
		Profile:  profile,
		DataDir:  found.DataDir,
		Hostname: hostname,
		Sweeper:  t.sweeper(profile, options),
		Poller: func(role identity.Role) (*records.Poller, error) {
			profile.Role = role
			return t.poller(ctx, profile, options)
		},
		Reporter: func(source *records.Poller) *reporter.Reporter { return t.reporter(profile, source, options) },
	})
}

// checkDataDir fails for a --data-dir that is absent, unless install was given
// the same: an agent's is made only at its first start.
func (t Target) checkDataDir() error {
	if t.DataDir == "" {
		return nil
	}
	if _, err := t.Host.Stat(t.DataDir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	recorded, err := state.LoadProfile(t.Host, t.Role, t.Source.Cluster)
	if err != nil || recorded.DataDir == t.DataDir {
		return err
	}
	return fmt.Errorf("the data directory %s does not exist; correct --data-dir, or leave it out", t.Host.Path(t.DataDir))
}

// poller returns nil for a node that has no store.
func (t Target) poller(ctx context.Context, profile state.Profile, options SyncOptions) (*records.Poller, error) {
	if profile.Cluster == "" || options.withoutStore {
		return nil, nil
	}
	cluster, err := t.openLedger(ctx, profile.Source)
	if err != nil {
		return nil, err
	}
	poller := &records.Poller{
		Fetcher:  records.Fetcher{Ledger: cluster, Seen: profile.Seen, Log: t.Log},
		Kinds:    profile.Reads(),
		Interval: options.Interval,
		Adaptive: options.watched && !options.FixedInterval,
	}
	if !options.ReadOnly {
		poller.Saw = func(seen map[identity.Kind]identity.Mark) error { return t.recordSeen(profile, seen) }
	}
	return poller, nil
}

// recordSeen keeps the marks of the newest records, if install recorded this cluster.
func (t Target) recordSeen(profile state.Profile, seen map[identity.Kind]identity.Mark) error {
	recorded, err := state.LoadProfile(t.Host, profile.Role, profile.Cluster)
	if err != nil || recorded.Cluster != profile.Cluster {
		return err
	}
	recorded.Seen = seen
	file, err := recorded.File(t.Host)
	if err != nil {
		return err
	}
	return t.Host.Update(file)
}

// stalledNode is a node whose own files keep sync from doing anything.
type stalledNode struct {
	verdict rollout.Verdict
	reason  error
}

// stall returns the node that reports err, if that is about a departure, or a newer or a damaged file.
func stall(err error) (stalledNode, bool) {
	if errors.Is(err, versioned.ErrNewer) || isDeparture(err) {
		return stalledNode{verdict: rollout.Waiting, reason: err}, true
	}
	return stalledNode{verdict: rollout.Attention, reason: err}, errors.Is(err, state.ErrDamaged)
}

func (s stalledNode) Observe(context.Context) (loop.Observation, error) {
	hostname, _ := os.Hostname()
	status := report.NewNode(hostname, "", "")
	status.State = s.verdict.String()
	status.Next = s.reason.Error()
	return loop.Observation{Report: status, Verdict: s.verdict, Apply: func(context.Context) error { return nil }}, nil
}
