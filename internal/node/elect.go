package node

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// HoldsClaim reports whether this server's datastore may not be the cluster's.
// Such a server never starts without the store's word, whatever its flags.
func (in Install) HoldsClaim() bool { return in.IsServer() && in.Host.Exists(founder.ClaimPath) }

func (in Install) elects() bool { return in.Profile.ElectFounder || in.HoldsClaim() }

// StoreMayBeCopy reports whether other servers may have stores of their own at this one's address.
func (in Install) StoreMayBeCopy() bool {
	shared, _ := open.IsShared(in.Profile.Store) // the store is open, so its address is valid
	return !shared && !in.Profile.SharedStore
}

func (in Install) checkElection() error {
	switch {
	case in.FounderTerm < time.Second:
		return Usagef("--founder-timeout is too short for any server to start in")
	case in.Profile.ElectFounder && !in.IsServer():
		return Usagef("only servers elect a founder; leave --elect-founder out")
	case in.Profile.ElectFounder && in.Profile.Join == "":
		return Usagef("--elect-founder needs --join, for the servers that are not elected")
	}
	return nil
}

// prefetchFounder starts to read the founder secret beside the other records. It
// returns nil where that is unlikely to be needed; the distribution is not known yet.
func (d Drivers) prefetchFounder(ctx context.Context, in Install) func() (founder.Stored, error) {
	if !in.elects() {
		return nil
	}
	for _, driver := range each[Founder](d) {
		if !driver.MayElect(in) {
			return nil
		}
	}
	read := sync.OnceValues(func() (founder.Stored, error) {
		ctx, cancel := context.WithTimeout(ctx, JoinedTimeout)
		defer cancel()
		return founder.Read(ctx, in.Ledger)
	})
	go read() //nolint:errcheck // the next call returns the same
	return read
}

// elect reports whether this server is to found the cluster.
func (d Drivers) elect(ctx context.Context, in Install, stored records.Records, first func() (founder.Stored, error)) (bool, error) {
	if !in.elects() {
		return false, nil
	}
	driver, err := d.founder(in.Profile)
	if err != nil {
		return false, err
	}
	return driver.Elect(ctx, in, stored, first)
}

func (d Drivers) founder(profile state.Profile) (Founder, error) {
	driver, ok := d[profile.Distribution].(Founder)
	if !ok {
		return nil, fmt.Errorf("cluster %q runs %s, whose servers elect no founder; leave --elect-founder out", profile.Cluster, profile.Distribution)
	}
	return driver, nil
}

// FounderGuard returns what runs beside a server that holds a claim.
func (t Target) FounderGuard(ctx context.Context, restarter service.Restarter) (founder.Guard, error) {
	profile, cluster, err := t.Cluster(ctx)
	if err != nil {
		return founder.Guard{}, err
	}
	// The claim is written before the profile, so an install that was cut short has recorded none.
	profile.Distribution = cmp.Or(profile.Distribution, identity.DefaultDistribution)
	driver, err := t.Drivers.founder(profile)
	if err != nil {
		return founder.Guard{}, err
	}
	server, err := driver.FoundingServer(t.Host, service.NewFinder(t.Host, restarter.Name, restarter.Manager), profile)
	if err != nil {
		return founder.Guard{}, err
	}
	restarter.Host = t.Host
	return founder.Guard{Disk: founder.Disk{Host: t.Host, Server: server}, Ledger: cluster, Restarter: restarter, Log: t.Log}, nil
}
