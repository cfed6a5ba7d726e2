package distro

import "github.com/k3spki/terraform-provider-k3spki/internal/identity"

// Launch is what a distribution's user data depends on.
type Launch struct {
	// OwnFormat names the one form of user data that the distribution takes. It is
	// empty for those that take cloud-init and shell scripts.
	OwnFormat string
	// Unprivileged is set if the service does not run as root, as install must.
	Unprivileged bool
	// ElectsFounder is set if the servers can agree on which of them founds the cluster.
	ElectsFounder bool
	// ConfigFile is where the user's own configuration goes. It is empty if user
	// data cannot configure the distribution.
	ConfigFile string
	// NodeNameFile is where install names a node of an autoscaling group. It is
	// empty if the distribution's nodes cannot leave by themselves.
	NodeNameFile string

	// CheckJoin and CheckConfig refuse settings that cannot work, and Warnings
	// names those that are most likely mistakes. Each may be nil.
	CheckJoin   func(LaunchSettings) error
	CheckConfig func(LaunchSettings) error
	Warnings    func(LaunchSettings) []identity.Notice
}

// LaunchSettings is the part of a node's settings that its distribution judges.
type LaunchSettings struct {
	Role         identity.Role
	JoinURL      string
	ElectFounder bool
	Autoscaling  bool
	// Config is YAML. No error may quote it, as it may hold a secret.
	Config string
}
