// Package node is what the node program does, whatever the distribution:
// install, import, export, and opening a node for sync and status. What is
// peculiar to a distribution is behind its [Driver].
package node

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// Driver is one distribution, as the node program sees it.
type Driver interface {
	// DataDirs lists where the host may keep the distribution's data, the likeliest
	// first. given is the directory that the user named, or "".
	DataDirs(h host.Host, finder *service.Finder, given string) ([]string, error)
	// Identify reports whether dir holds the distribution's files. It may find them
	// to be those of a related distribution.
	Identify(h host.Host, dir string) (identity.Distribution, bool)
	// Import returns generation 1 of each record, from a server's files.
	Import(Import) ([]identity.Primary, error)

	// HasJoined reports whether the node is part of its cluster already, and has
	// the files to start again without the store.
	HasJoined(Install) bool
	// OwnFiles lists the files that k3spki keeps for the node, and can make again.
	OwnFiles(Install) []string
	// Plan returns the node's files as they should be. It writes none of them.
	Plan(context.Context, Install, records.Records) (Plan, error)

	// Open returns the node for sync and status to observe.
	Open(Sync) (loop.Node, error)
	// Leftovers says what the distribution leaves in an image that it has run on.
	Leftovers(distro.Disk, *service.Finder) image.Signs
}

// OfflinePlanner is a Driver that has work to do before a start even while the store is away.
type OfflinePlanner interface {
	PlanOffline(context.Context, Install) (Plan, error)
}

// Founder is a Driver whose servers can elect the one that founds the cluster.
type Founder interface {
	// MayElect is false if this server's configuration rules an election out.
	MayElect(Install) bool
	// Elect waits until this server is to found the cluster, or to join it. first,
	// if set, gives the result of a reading of the founder secret that is under way.
	Elect(ctx context.Context, in Install, stored records.Records, first func() (founder.Stored, error)) (founds bool, err error)
	// FoundingServer returns this machine's server.
	FoundingServer(host.Host, *service.Finder, state.Profile) (founder.Server, error)
}

// ExportChecker is a Driver with directories that an export would do harm in.
type ExportChecker interface {
	CheckExport(dir string) error
}

// Retrier is a Driver that keeps its failed restarts elsewhere than in the journal.
type Retrier interface {
	ClearFailures(host.Host) error
}

// Drivers has a Driver for every distribution. Package drivers holds the table.
type Drivers map[identity.Distribution]Driver

// each returns the drivers that are a T, in the order of their distributions.
func each[T any](drivers Drivers) []T {
	var found []T
	for _, distribution := range identity.Distributions() {
		if driver, ok := drivers[distribution].(T); ok {
			found = append(found, driver)
		}
	}
	return found
}
