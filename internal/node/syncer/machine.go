package syncer

import (
	"context"
	"errors"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// ErrStaleListener is what Machine.Ready wraps if the server's own CAs do not verify
// its listener, and a restart would give that a new certificate.
var ErrStaleListener = errors.New("the listener's certificate is from another CA")

// Machine is one distribution on one node, for the length of one observation.
type Machine interface {
	Facts() Facts
	// Ready fails if the service, which listens, is not yet fit for work. api
	// has the node's own credentials.
	Ready(ctx context.Context, api kube.Client) error
	// Observe finds out where the node stands in a rotation.
	Observe(context.Context, Known) (Findings, error)
}

// Facts is what a node's files say about it.
type Facts struct {
	kube.Self

	Distribution identity.Distribution
	IsAgent      bool
	Service      string
	// Program is the name in the annotations by which a server leaves. It is empty if nodes cannot leave.
	Program string
	// Nodeless marks a server that has no Node although its peers may.
	Nodeless bool
	// Address takes connections while the service runs. It is empty if the
	// service is not this program's to look after.
	Address string
	// StartMark is a file that every start rewrites.
	StartMark string
	Leaves    []distro.Leaf
	// EmbeddedCAs has those that the node depends on and has no file of their own for.
	EmbeddedCAs []leaves.Authority
	// Backdate is how long before its issue a leaf's life is said to start.
	Backdate time.Duration
	// Aside has files to set aside before a restart, unless [Findings] says NothingAside.
	Aside []string
	// APIs has the URLs of API servers to try, the node's own first.
	APIs   []string
	Access kube.Access
	// ListMembers, if set, asks the server at one API URL for kube.Self's Members.
	ListMembers func(ctx context.Context, api string) []kube.Member
}

// Known is what is known of a node before its distribution is asked.
type Known struct {
	// View has the fields that all distributions share.
	View rollout.View
	// Stored is nil on a node that has no store, or cannot read it.
	Stored *records.Records
	// Servers is zero on an agent.
	Servers kube.Servers
}

// Findings is a distribution's part of the view, with the effects that a
// decision on that part can ask for.
type Findings struct {
	// At most one part is set. With none, the node only renews its leaves.
	Rounds *rollout.Rounds
	Agent  *rollout.Agent
	Files  *rollout.Files

	// UnhealthyReason is set if a service that seemed ready has turned out not to be.
	UnhealthyReason string
	// RestartBlocker says why the service would not start again, if that can be seen.
	RestartBlocker string
	// Problems are what the operator must see to, although they stop no step.
	Problems []error
	// NothingAside is set if the next restart must leave the files in Facts.Aside in place.
	NothingAside bool
	// Loss is what the next step in Rounds or Files takes away from workloads.
	Loss workloads.Loss
	// Items describes the node's identity, for status.
	Items []report.Item
	// Runs is zero except on a server that has read the store.
	Runs rollout.Generations
	// Question is how an agent learns from its servers that the store has changed.
	Question records.Question

	// Configure goes with Rounds and Agent, Submit with Rounds, and ReplaceFiles
	// with Files. They are as in rollout.Effects.
	Configure    func(rollout.TokenFiles) error
	Submit       func(context.Context, rollout.Round) error
	ReplaceFiles func(rollout.Replacement) error
	// BeforeRestart, if set, is called before every restart.
	BeforeRestart func() error
}
