package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// Target is the node that a command is about, as far as its flags say. What
// they leave out comes from the profile that install recorded.
type Target struct {
	Host    host.Host
	Drivers Drivers
	Log     *slog.Logger

	// Each of these may be empty.
	Source  state.Source
	Role    identity.Role
	DataDir string
	// Service is the name of the node's service, where the user chose one.
	Service string
}

// UsageError is a mistake in how the program was called.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// Usagef returns a UsageError.
func Usagef(format string, args ...any) error { return UsageError{Err: fmt.Errorf(format, args...)} }

var errNoCluster = Usagef("the cluster is not known; give --cluster or K3SPKI_CLUSTER")

// Profile returns what install recorded, with the flags laid over it. Naming
// another cluster keeps only the way to the store.
func (t Target) Profile() (state.Profile, error) {
	profile, err := state.LoadProfile(t.Host, t.Role, t.Source.Cluster)
	if t.Source.Cluster != "" && t.Source.Cluster != profile.Cluster {
		profile = state.Profile{Source: profile.Source}
	}
	if t.Source.Store != "" && t.Source.Store != profile.Store {
		profile.SharedStore = false // that was said of another store
	}
	address := open.Resolve(t.Source.Store, profile.Store)
	profile.Source = t.Source.Over(profile.Source)
	profile.Store = address
	profile.DataDir = cmp.Or(t.DataDir, profile.DataDir)
	return profile, err
}

// Cluster returns the node's profile and its cluster's ledger. It calls no store yet.
func (t Target) Cluster(ctx context.Context) (state.Profile, *ledger.Ledger, error) {
	profile, err := t.Profile()
	if err != nil {
		return profile, nil, err
	}
	cluster, err := t.openLedger(ctx, profile.Source)
	return profile, cluster, err
}

// probeTimeout is short, since a node that has joined may be waiting to start.
const probeTimeout = 5 * time.Second

// CanReadStore reports whether the store lets this process read the cluster's records.
func (t Target) CanReadStore(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	profile, cluster, err := t.Cluster(ctx)
	if err != nil {
		return false
	}
	// A node's policy allows only the records of its role. Servers and agents both read this one.
	kind := identity.KindAgentToken
	if role := cmp.Or(t.Role, profile.Role); role != "" {
		kind = role.Reads()[0]
	}
	_, err = ledger.Read[identity.Record](ctx, cluster, kind)
	return err == nil || errors.Is(err, store.ErrNotFound)
}

func (t Target) openLedger(ctx context.Context, source state.Source) (*ledger.Ledger, error) {
	if source.Cluster == "" {
		return nil, errNoCluster
	}
	backEnd, err := t.openStore(ctx, source)
	if err != nil {
		return nil, err
	}
	return ledger.New(backEnd, source.Cluster)
}

func (t Target) openStore(ctx context.Context, source state.Source) (store.Store, error) {
	address := open.PreferOwnToken(source.Store, t.Source.Store)
	config := open.Config{Spec: address, Prefix: source.NamePrefix, Region: source.Region, Profile: source.Profile, Logger: t.Log}
	if source.AssumeRole != "" {
		config.AssumeRole = &open.AssumeRole{RoleARN: source.AssumeRole}
	}
	return open.Store(ctx, config)
}

// warnOfMissingLogin speaks up about a Vault token that install cannot record.
func (t Target) warnOfMissingLogin(spec string) {
	address, isVault := open.Vault(spec)
	if isVault && !address.Settings.HasLogin() {
		t.Log.Warn("the store's address names no login, so the services that run k3spki need VAULT_TOKEN",
			"fix", "add token_file, role_id or aws_role to --store, or put VAULT_TOKEN in /etc/default/k3spki")
	}
}
