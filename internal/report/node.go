// Package report is what a node or a cluster says of itself, for people and for programs.
package report

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Node is how one node stands. It holds no secret.
type Node struct {
	Node         string `json:"node"`
	Distribution string `json:"distribution"`
	Role         string `json:"role"`
	// Cluster is empty on a node that has no store.
	Cluster string `json:"cluster,omitempty"`
	// State is settled, waiting, attention, working or act.
	State string `json:"state"`
	// Next is the next action, or the reason that there is none.
	Next     string   `json:"next,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	Identity     []Item        `json:"identity"`
	Certificates []Certificate `json:"certificates"`
	Authorities  []Certificate `json:"authorities"`
	Servers      []Server      `json:"servers,omitempty"`
	// Agents is nil unless the node is a server that sees its cluster.
	Agents *Agents `json:"agents,omitempty"`
}

// NewNode returns an empty report. Its lists are empty too, and not null in JSON.
func NewNode(name string, distribution identity.Distribution, role identity.Role) Node {
	return Node{
		Node:         name,
		Distribution: string(distribution),
		Role:         string(role),
		Identity:     []Item{},
		Certificates: []Certificate{},
		Authorities:  []Certificate{},
	}
}

// Item is one part of the cluster's identity in each place that holds it. A
// place that does not apply, or cannot be asked, is empty.
type Item struct {
	Name      string `json:"name"`
	Stored    string `json:"stored,omitempty"`
	Datastore string `json:"datastore,omitempty"`
	Disk      string `json:"disk,omitempty"`
	Served    string `json:"served,omitempty"`
	// Lag is the number of generations by which the node is behind the store. A
	// retirement that is still to come counts as one.
	Lag int `json:"lag"`
}

// Certificate is a leaf or a CA.
type Certificate struct {
	// Path is a file, or the URL of a listener that serves something else than its file.
	Path      string    `json:"path"`
	Subject   string    `json:"subject"`
	Issuer    string    `json:"issuer"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	// RenewAt is zero for a CA.
	RenewAt time.Time `json:"renew_at,omitzero"`
	// Served is set if it was seen in a handshake.
	Served bool `json:"served,omitempty"`
	// State is "ok", or what is the matter.
	State string `json:"state"`
}

// Describe returns cert's entry, with the state that its dates give it.
func Describe(path string, cert *x509.Certificate, renewAt, now time.Time) Certificate {
	c := Certificate{
		Path: path, Subject: cert.Subject.String(), Issuer: cert.Issuer.String(),
		NotBefore: cert.NotBefore.UTC(), NotAfter: cert.NotAfter.UTC(), RenewAt: renewAt.UTC(), State: "ok",
	}
	switch {
	case now.After(c.NotAfter):
		c.State = "expired"
	case now.Before(c.NotBefore):
		c.State = "not yet valid"
	case !renewAt.IsZero() && !now.Before(renewAt):
		c.State = "due"
	}
	return c
}

// Server is another server, as this one sees it.
type Server struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	Note    string `json:"note,omitempty"`
}

// HasExpiredLeaf reports whether any leaf has ended by now.
func (r Node) HasExpiredLeaf(now time.Time) bool {
	return slices.ContainsFunc(r.Certificates, func(leaf Certificate) bool { return now.After(leaf.NotAfter) })
}

// Conclusion is the state and the next action in one line.
func (r Node) Conclusion() string {
	switch {
	case r.Next == "":
		return "settled: nothing to do"
	case r.State == "act":
		return "next: " + r.Next
	}
	return r.State + ": " + r.Next
}
