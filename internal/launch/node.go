// Package launch renders what a node is launched with: its user data and its IAM
// or Vault policy. Both follow from settings alone, so no rotation changes them. It
// also renders the policies of the roles that run Terraform.
package launch

import (
	"cmp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Format is a form of user data.
type Format string

// The formats.
const (
	CloudInit Format = "cloud-init"
	Shell     Format = "shell"
	K3os      Format = "k3os"
)

// Formats lists every Format.
func Formats() []Format { return []Format{CloudInit, Shell, K3os} }

// Node describes a group of like machines. Only the first three fields are required.
type Node struct {
	Cluster      string
	Role         identity.Role
	Distribution identity.Distribution
	// Format defaults to the distribution's own form, or else to CloudInit.
	Format       Format
	JoinURL      string
	ElectFounder bool
	// Report has servers write the cluster's report. It changes nothing for other roles.
	Report       bool
	Certificates []string
	// HealthPort is where a server answers a load balancer, or 0.
	HealthPort int
	// Autoscaling is set if the node is in one of the cluster's EC2 autoscaling groups.
	Autoscaling bool
	// Config is YAML for a drop-in of k3s or RKE2.
	Config string
	// Service is the one that waits for install, if not the distribution's own.
	Service     string
	InstallArgs []string
	// UserDataVersion defaults to 1.
	UserDataVersion int

	Store      string
	Vault      Vault
	NamePrefix string
	Region     string
	AccountID  string
	// KMSKeyID is a key's id or ARN, or an alias's name or ARN.
	KMSKeyID string
	// OtherKMSKeyIDs and ReplicaRegions widen the policy, and leave the user data alone.
	OtherKMSKeyIDs []string
	ReplicaRegions []string
}

// FieldError is a setting that cannot be used.
type FieldError struct {
	// Field is the setting's name in snake case.
	Field string
	Err   error
}

func (e FieldError) Error() string { return e.Field + ": " + e.Err.Error() }
func (e FieldError) Unwrap() error { return e.Err }

func (n Node) spec() distro.Spec { return specs.Of(n.Distribution) }

// settings returns what the distribution has rules for.
func (n Node) settings() distro.LaunchSettings {
	return distro.LaunchSettings{Role: n.Role, JoinURL: n.JoinURL, ElectFounder: n.ElectFounder, Autoscaling: n.Autoscaling, Config: n.Config}
}

// Reports reports whether the node is to write the cluster's report.
func (n Node) Reports() bool { return n.Report && n.Role.Reports() }

// format returns the form of user data that was asked for, or else the distribution's default.
func (n Node) format() Format {
	return cmp.Or(n.Format, Format(n.spec().Launch.OwnFormat), CloudInit)
}
