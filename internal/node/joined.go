package node

import (
	"context"
	"crypto/x509"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Install runs before every start, so its failure is an outage. This file has
// the rule that prevents one: once a node has joined its cluster, nothing of
// k3spki's own keeps it from starting. Install repairs what it can, and warns of
// the rest. The one exception is a node that has left its cluster again.

// OtherClusterError is a Driver's refusal of a node that has run with a CA or a
// token which the store never had.
type OtherClusterError struct {
	// CAs has the certificates in the node's CA file, if that is what differs.
	CAs []*x509.Certificate
	Err error
}

func (e OtherClusterError) Error() string { return e.Err.Error() }

// hasJoined reports whether k3spki has installed the node, and the node has since become part of its cluster.
func (d Drivers) hasJoined(in Install) bool {
	driver, known := d[in.Profile.Distribution]
	installed := in.Profile.Installed() || in.ProfileLost
	return known && installed && driver.HasJoined(in)
}

// recall returns the node to install. If its profile cannot be used, it is
// what the distribution's own files say, and lost says why.
func (t Target) recall(options InstallOptions) (in Install, lost error) {
	profile, lost := t.Profile()
	in = Install{InstallOptions: options, Host: t.Host, Finder: t.newFinder(), Log: t.Log, Profile: profile}
	if profile.Role != "" && t.Drivers[profile.Distribution] != nil {
		return in, lost
	}
	recovered, found := t.recover(in)
	if !found {
		return in, lost
	}
	// Without a profile, only k3spki's other files show that it has run here.
	hasOwnFiles := slices.ContainsFunc(t.Drivers[recovered.Profile.Distribution].OwnFiles(recovered), t.Host.Exists)
	noProfile := !t.Host.Exists(state.ProfileOf(recovered.Profile.Role))
	if lost != nil || noProfile && (hasOwnFiles || profile.Cluster == "") {
		return recovered, lost
	}
	return in, nil
}

// recover looks for a node that has joined, in any distribution and in the role that was asked for.
func (t Target) recover(in Install) (Install, bool) {
	in.ProfileLost = true
	for _, distribution := range identity.Distributions() {
		found, err := t.detect(in.Finder, distribution, in.Profile.DataDir)
		if err != nil {
			continue
		}
		in.Profile.Distribution, _ = t.Drivers[distribution].Identify(t.Host, found.DataDir)
		for _, role := range distribution.Roles() {
			in.Profile.Role = role
			// A server is never taken for an agent, which chooseRole refuses to make it.
			asked := t.Role == "" || slices.Contains(distribution.Roles(), t.Role) && (role == t.Role || role == identity.RoleServer)
			if asked && t.Drivers.hasJoined(in) {
				return in, true
			}
		}
	}
	return Install{}, false
}

// clearDamage moves aside those of k3spki's files that cannot be used and that
// install or sync can make again. It does its best, as it cannot fail the start.
func (d Drivers) clearDamage(in Install) {
	if in.DryRun {
		return
	}
	setAside := func(name string, damage error) {
		in.Log.Warn("setting a damaged file aside", "reason", damage, "as", in.Host.Path(name+damagedSuffix))
		if err := in.Host.Rename(name, name+damagedSuffix); err != nil {
			in.Log.Warn("it stays where it is", "reason", err)
		}
	}
	journal := state.JournalOf(in.Profile.Role)
	if damage := state.Read(in.Host, journal, &state.Journal{}); damage != nil && !errors.Is(damage, fs.ErrPermission) {
		setAside(journal, damage)
		// An empty journal says that sync has run here. On a full disk, none will do.
		if empty, err := state.Render(in.Host, journal, struct{}{}, 0o600); err == nil {
			_ = in.Host.Update(empty)
		}
	}
	// What is a regular file is simply overwritten.
	names := d[in.Profile.Distribution].OwnFiles(in)
	if in.Profile.Cluster != "" {
		names = append(names, state.ProfileOf(in.Profile.Role))
	}
	for _, name := range names {
		if _, err := in.Host.ReadIfPresent(name); err != nil && !errors.Is(err, fs.ErrPermission) {
			setAside(name, err)
		}
	}
}

const damagedSuffix = ".damaged"

// mayStartDespite reports whether a node is to start although its install has failed.
func (d Drivers) mayStartDespite(in Install, failure error) bool {
	if _, usage := errors.AsType[UsageError](failure); usage && !in.ProfileLost {
		return false
	}
	if other, differs := errors.AsType[OtherClusterError](failure); differs && !in.rolledBack(other) {
		return false
	}
	return !in.needsStore() && d.hasJoined(in)
}

// rolledBack reports whether the node's CA was this cluster's once, although the
// store no longer has it. That follows a restore of the store and the state.
func (in Install) rolledBack(other OtherClusterError) bool {
	return slices.ContainsFunc(other.CAs, func(ca *x509.Certificate) bool {
		inStore := in.trust != nil && in.trust.GenerationOf(ca) != 0
		return inStore || slices.Contains(in.Profile.SeenCAs, pki.Fingerprint(ca))
	})
}

// startAsItIs does for a node that has joined what needs neither the store nor
// the profile. It returns the files that it changed, and cannot fail.
func (d Drivers) startAsItIs(ctx context.Context, in Install, reason error) []host.File {
	in.Log.Warn("this node has joined its cluster, so it starts with what it has; `k3spki status` says what needs attention", "reason", reason)
	plan, err := d.planOffline(ctx, in)
	var written []host.File
	if err == nil {
		written, err = in.apply(ctx, plan)
	}
	if err != nil {
		in.Log.Warn("its files stay as they are", "reason", err)
	}
	return written
}

// StartIfJoined is for an install that could not begin, for the given reason. It
// reports whether the node has joined, and then readies it for its start.
func (t Target) StartIfJoined(ctx context.Context, reason error) bool {
	in, _ := t.recall(InstallOptions{Now: time.Now})
	if in.needsStore() || !t.Drivers.hasJoined(in) || t.refuseIfLeft() != nil {
		return false
	}
	t.Drivers.startAsItIs(ctx, in, reason)
	return true
}

// startAfterDowngrade lets a node start that a later release has installed. That
// release's own files may mean something else now, so they are left alone.
func (t Target) startAfterDowngrade(ctx context.Context, in Install, newer error) ([]host.File, error) {
	if t.Drivers.hasJoined(in) {
		return t.Drivers.startAsItIs(ctx, in, newer), nil
	}
	if !t.isSeeded(in) {
		return nil, newer
	}
	t.Log.Warn("this node starts with what it has", "reason", newer)
	return nil, nil
}

// isSeeded reports whether a node that has yet to start still has what install gave it.
func (t Target) isSeeded(in Install) bool {
	driver, known := t.Drivers[in.Profile.Distribution]
	if known && in.Profile.Role == identity.RoleAgent {
		// An agent gets nothing in its data directory.
		return slices.ContainsFunc(driver.OwnFiles(in), t.Host.Exists)
	}
	_, err := t.detect(in.Finder, "", in.Profile.DataDir)
	return err == nil
}
