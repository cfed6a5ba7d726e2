// Package profile remembers what `k3spki install` was told and what it saw, so
// that later commands need no flags and never go back to an older record.
package profile

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Path is where the profile is kept. It holds no secret. k3os keeps /var across
// reboots, but not /etc.
const Path = "/var/lib/k3spki/node.json"

// Source says where a cluster's records are.
type Source struct {
	Cluster    string `json:"cluster"`
	Store      string `json:"store,omitempty"`
	NamePrefix string `json:"name_prefix,omitempty"`
	Region     string `json:"region,omitempty"`
	Profile    string `json:"profile,omitempty"`
	AssumeRole string `json:"assume_role,omitempty"`
}

// Profile is one node's settings. The zero Profile is that of a node on which
// install has never run.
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
	// Seen has the newest record of each kind that this node has acted on.
	Seen map[identity.Kind]identity.Mark `json:"seen,omitempty"`
}

// Load reads the host's profile as a server or an agent, if it has one.
func Load(h host.Host) (Profile, error) { return load(h, Path) }

func load(h host.Host, name string) (Profile, error) {
	text, err := h.ReadIfPresent(name)
	if err != nil || text == "" {
		return Profile{}, err
	}
	var loaded Profile
	if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &loaded); err != nil {
		return Profile{}, fmt.Errorf("%s is damaged (%w); delete it and run `k3spki install` again, with all the flags that it first had", h.Path(name), err)
	}
	return loaded, nil
}

// File returns the profile as it is kept.
func (p Profile) File() (host.File, error) {
	data, err := json.MarshalIndent(p, "", "  ")
	return host.File{Path: PathOf(p.Role), Content: pki.NewSecret(string(data) + "\n"), Mode: 0o644, DirMode: 0o755}, err
}
