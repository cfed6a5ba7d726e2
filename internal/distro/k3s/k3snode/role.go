package k3snode

import (
	"cmp"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// detectRole finds the role of a node for which none is recorded. It does not go
// by the server directory alone, which an agent may have left over. Restarting an
// agent renews nothing in there.
func detectRole(h host.Host, profile state.Profile) (identity.Role, error) {
	// Each role has a unit of its own, which may name another data directory.
	server, serverErr := k3s.LoadConfig(h.Disk, profile.Distribution, true, profile.DataDir)
	agent, agentErr := k3s.LoadConfig(h.Disk, profile.Distribution, false, profile.DataDir)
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
	hasServerUnit := hasUnit(h, server.Service(true))
	hasAgentUnit := hasUnit(h, server.Service(false))
	if hasServerUnit != hasAgentUnit {
		return hasAgentUnit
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

func hasUnit(h host.Host, name string) bool {
	return slices.ContainsFunc([]string{
		"/etc/systemd/system/" + name + ".service",
		"/etc/systemd/system/multi-user.target.wants/" + name + ".service",
		"/etc/init.d/" + name,
	}, h.Exists)
}
