package etcdnode

import (
	"crypto/x509"
	"fmt"
	"time"
)

// Permission is what a node may do beyond what is always safe. It needs none to
// add trust, to renew, or to move to a CA that its present root has cross-signed.
type Permission struct {
	// Accepted reports whether the cluster is known to take a chain. Nil means no.
	Accepted func(chain []*x509.Certificate) bool
	// DropTrust lets retired CAs out of the bundle.
	DropTrust bool
	// Reissue replaces an etcd host's leaves although they are not due.
	Reissue bool
}

func (p Permission) accepts(chain []*x509.Certificate) bool {
	return p.Accepted != nil && p.Accepted(chain)
}

// permission returns what the node may do to its files and, if retired CAs have
// to stay, what they wait for. It notes in Memory when the grace period starts.
func (v *View) permission() (permission Permission, waitsFor string) {
	permission.Accepted = v.everyMemberAccepts
	if v.Retiring {
		waitsFor = v.retirementWaitsFor()
		permission.DropTrust = waitsFor == ""
	}
	return permission, waitsFor
}

// everyMemberAccepts goes by the grace period on a client that can ask no member.
func (v *View) everyMemberAccepts(chain []*x509.Certificate) bool {
	all := v.allClusters()
	if all.hasNoEndpoint() {
		return !v.Now.Before(v.ChangedAt.Add(v.Grace))
	}
	if all.ReadError != nil {
		return false
	}
	for _, member := range all.members() {
		if !member.accepts(chain) {
			return false
		}
	}
	return true
}

// retirementWaitsFor returns "" once every member has served a certificate from
// the store's CAs for the grace period.
func (v *View) retirementWaitsFor() string {
	all := v.allClusters()
	if all.ReadError != nil {
		return fmt.Sprintf("a sight of the members (%v)", all.ReadError)
	}
	for _, member := range all.members() {
		if verifies(member.Chain, v.Store, v.Now) {
			continue
		}
		// A member that is only down does not start the grace period again.
		if member.up() {
			v.Memory.GraceBundle = ""
		}
		return fmt.Sprintf("member %s to serve a certificate from the new CA", member.Name)
	}
	if id := bundleID(v.Store); v.Memory.GraceBundle != id {
		v.Memory.GraceBundle = id
		v.Memory.GraceStart = v.Now
	}
	end := v.Memory.GraceStart.Add(v.Grace)
	if v.Now.Before(end) {
		return "the grace period, in which clients get new certificates, to end at " + clock(end)
	}
	return ""
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }
