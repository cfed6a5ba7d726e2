package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Source says where a cluster's records are.
type Source struct {
	Cluster    string `json:"cluster"`
	Store      string `json:"store,omitempty"`
	NamePrefix string `json:"name_prefix,omitempty"`
	Region     string `json:"region,omitempty"`
	Profile    string `json:"profile,omitempty"`
	AssumeRole string `json:"assume_role,omitempty"`
}

// Profile is one node's settings, so that later commands need no flags and never
// go back to an older record. It holds no secret. The zero Profile is that of a
// node on which install has never run.
type Profile struct {
	Source

	Role         identity.Role         `json:"role"`
	Distribution identity.Distribution `json:"distribution"`
	// DataDir is empty unless it was given, so that the distribution's own setting counts.
	DataDir string `json:"data_dir,omitempty"`
	Etcd    Etcd   `json:"etcd,omitzero"`
	// Join is the address of the cluster's servers, or empty to leave joining to the operator.
	Join string `json:"join,omitempty"`
	// ElectFounder is set if the servers agree through the store on which of them founds the cluster.
	ElectFounder bool `json:"elect_founder,omitempty"`
	// SharedStore is the operator's word that every server sees this very store, and not a copy.
	SharedStore bool `json:"shared_store,omitempty"`
	// TrustRetiredCA lets the node join through a server under a retired root. It is dropped once it has joined.
	TrustRetiredCA bool `json:"trust_retired_ca,omitempty"`
	// Report is set if the node, being a server, takes part in writing the cluster's report.
	Report bool `json:"report,omitempty"`
	// Autoscaling is set if the node is in an EC2 autoscaling group.
	Autoscaling bool `json:"autoscaling,omitempty"`
	// Seen has the newest record of each kind that this node has acted on.
	Seen map[identity.Kind]identity.Mark `json:"seen,omitempty"`
	// SeenCAs has the fingerprints of the latest signing CAs that install found in the store.
	SeenCAs []string `json:"seen_cas,omitempty"`
}

// Over returns s with the settings that it lacks taken from recorded.
func (s Source) Over(recorded Source) Source {
	return Source{
		Cluster:    cmp.Or(s.Cluster, recorded.Cluster),
		Store:      cmp.Or(s.Store, recorded.Store),
		NamePrefix: cmp.Or(s.NamePrefix, recorded.NamePrefix),
		Region:     cmp.Or(s.Region, recorded.Region),
		Profile:    cmp.Or(s.Profile, recorded.Profile),
		AssumeRole: cmp.Or(s.AssumeRole, recorded.AssumeRole),
	}
}

// Reads lists the records that the node reads.
func (p Profile) Reads() []identity.Kind { return p.Role.Reads(p.Etcd.Certificates...) }

// Installed reports whether install has completed for this cluster.
func (p Profile) Installed() bool { return len(p.Seen) > 0 }

// maxSeenCAs is well above the number of rotations by which a running node lags.
const maxSeenCAs = 8

// NoteCA adds the cluster's signing CA to SeenCAs.
func (p *Profile) NoteCA(trust *identity.Trust) {
	bundle, _ := trust.Certificates(trust.Distribution.Purposes()[0])
	fingerprint := pki.Fingerprint(bundle[0])
	if !slices.Contains(p.SeenCAs, fingerprint) {
		latest := p.SeenCAs[max(0, len(p.SeenCAs)-maxSeenCAs+1):]
		p.SeenCAs = slices.Concat(latest, []string{fingerprint})
	}
}

// check fails for values that install cannot have recorded.
func (p Profile) check() error {
	if err := identity.ValidateName("cluster", p.Cluster); err != nil {
		return err
	}
	if !slices.Contains(p.Distribution.Roles(), p.Role) {
		return errors.New("it names no role of a known distribution")
	}
	return nil
}

// LoadProfile reads the profile that a command is about: that of role if one is
// given, else that of cluster, else the only one or the Kubernetes node's. With
// versioned.ErrNewer it also returns what could be read.
func LoadProfile(h host.Host, role identity.Role, cluster string) (Profile, error) {
	if role != "" {
		return loadProfile(h, ProfileOf(role))
	}
	kubernetes, err := loadProfile(h, ProfilePath)
	if err != nil {
		return kubernetes, err
	}
	inKubernetes := kubernetes.Role != ""
	if inKubernetes && (cluster == "" || cluster == kubernetes.Cluster) {
		return kubernetes, nil
	}
	etcd, err := LoadEtcdProfile(h)
	if err == nil && inKubernetes && cluster != etcd.Cluster {
		return kubernetes, nil
	}
	return etcd, err
}

// LoadEtcdProfile reads the host's profile in an etcd role, if it has one.
func LoadEtcdProfile(h host.Host) (Profile, error) { return loadProfile(h, EtcdProfilePath) }

func loadProfile(h host.Host, name string) (Profile, error) {
	var profile Profile
	err := Read(h, name, &profile)
	if err == nil && h.Exists(name) {
		if cause := profile.check(); cause != nil {
			err = damagedError{path: h.Path(name), cause: cause}
		}
	}
	if damaged, ok := errors.AsType[damagedError](err); ok {
		return Profile{}, fmt.Errorf("%w (%w); delete it and run `k3spki install` again, with all the flags that it first had", damaged, damaged.cause)
	}
	return profile, err
}

// File returns the profile as it is to be kept on h.
func (p Profile) File(h host.Host) (host.File, error) {
	return Render(h, ProfileOf(p.Role), p, 0o644)
}
