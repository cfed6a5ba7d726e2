package node

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// newFinder returns the one look at the host's services that a command takes.
func (t Target) newFinder() *service.Finder { return service.NewFinder(t.Host, t.Service, "") }

// ConfiguredDirs returns each role's data directory, as dirOf reads it from that
// role's service. The role that is in use comes first.
func ConfiguredDirs(services distro.Services, dirOf func(distro.Command) (string, error)) ([]string, error) {
	inUse, _ := services.Role() // whoever needs the role says that it is ambiguous
	roles := slices.DeleteFunc(identity.Roles(), func(role identity.Role) bool {
		_, exists := services.Defaults[role]
		return !exists || role == inUse
	})
	if inUse != "" {
		roles = slices.Insert(roles, 0, inUse)
	}
	var dirs []string
	var unknown error
	for _, role := range roles {
		command, ambiguous := services.For(role)
		dir, err := dirOf(command)
		_, isUnknown := errors.AsType[distro.UnknownFlagsError](err)
		isOtherRole := inUse != "" && role != inUse
		switch {
		case ambiguous != nil && !isOtherRole:
			return nil, ambiguous
		case isUnknown && role != inUse:
			unknown = cmp.Or(unknown, err)
		case err != nil:
			return nil, err
		default:
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) == 0 {
		return nil, unknown
	}
	return dirs, nil
}

// roleOfService returns the role of the Kubernetes service that is in use, or "" if there is not exactly one.
func roleOfService(finder *service.Finder) identity.Role {
	roles := map[identity.Role]bool{}
	for _, distribution := range identity.Distributions() {
		services := finder.Find(specs.Of(distribution))
		role, _ := services.Role() // the caller asks for --role
		if role != "" && !role.OfEtcd() && len(services.InUse()) > 0 {
			roles[role] = true
		}
	}
	if len(roles) != 1 {
		return ""
	}
	return slices.Collect(maps.Keys(roles))[0]
}

// warnOfUnknownName warns of a --service that names nothing, where another service runs the program.
func warnOfUnknownName(log *slog.Logger, finder *service.Finder, distribution identity.Distribution) {
	if !finder.IsNamed() {
		return
	}
	services := finder.Find(specs.Of(distribution))
	if services.NameIsUnknown && len(services.Commands) > 0 {
		log.Warn("--service names no service of this host; correct it, or leave it out", "given", finder.Name(), "found", serviceNames(services.Commands))
	}
}

// warnOfAgent warns of a server's keys on a host whose services all run agents.
func (in Install) warnOfAgent() {
	if !in.IsServer() {
		return
	}
	commands := in.Finder.Find(specs.Of(in.Profile.Distribution)).Commands
	mayBeServer := func(command distro.Command) bool { return command.Role != identity.RoleAgent }
	if len(commands) > 0 && !slices.ContainsFunc(commands, mayBeServer) {
		in.Log.Warn("this host's service runs an agent, but the role server gives the host every CA key; an agent needs only --role agent", "service", serviceNames(commands))
	}
}

func serviceNames(commands []distro.Command) string {
	var names []string
	for _, command := range commands {
		names = append(names, command.Service)
	}
	return strings.Join(names, ",")
}
