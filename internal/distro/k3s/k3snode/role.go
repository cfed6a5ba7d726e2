package k3snode

import (
	"cmp"
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// detectRole finds the role of a node for which none is recorded. The service
// that is in use tells it. Failing that, it does not go by the server directory
// alone, which an agent may have left over. Restarting an agent renews nothing in there.
func detectRole(h host.Host, finder *service.Finder, profile state.Profile) (identity.Role, error) {
	role, err := finder.Find(k3s.Spec(profile.Distribution)).Role()
	if role != "" || err != nil {
		return role, err
	}
	// Each role has a service of its own, which may name another data directory.
	load := func(role identity.Role) (k3s.Config, error) {
		profile.Role = role
		config, err := loadConfig(h.Disk, finder, profile)
		if _, isUnknown := errors.AsType[distro.UnknownFlagsError](err); isUnknown {
			return config, nil // it may be the other role's
		}
		return config, err
	}
	server, serverErr := load(identity.RoleServer)
	agent, agentErr := load(identity.RoleAgent)
	if err := cmp.Or(serverErr, agentErr); err != nil {
		return "", err
	}
	if runsAsAgent(h, server, agent) {
		return identity.RoleAgent, nil
	}
	return identity.RoleServer, nil
}

// runsAsAgent takes the configuration that the node would have in each role.
func runsAsAgent(h host.Host, server, agent k3s.Config) bool {
	if !h.Exists(server.TLS("server-ca.key")) {
		return true
	}
	// A server's start rewrites both marks, an agent's only its own.
	agentMark, err := h.Stat(agent.StartMark(h.Disk, false))
	if err != nil {
		return false
	}
	serverMark, err := h.Stat(server.StartMark(h.Disk, true))
	if err != nil {
		return !server.ServerHasRun(h.Disk) && agent.Get("server") != ""
	}
	return agentMark.ModTime().Sub(serverMark.ModTime()) > pki.Day
}
