package service

import (
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// Everything returns all that the files say of a distribution's services, for a
// search for secrets. Beside each service's Command there are those that it
// would have on another branch of its script, or but for a later file.
func (f *Finder) Everything(spec distro.Spec) []distro.Command {
	s := search{Finder: f, spec: spec}
	names := slices.Concat(s.names(), slices.Sorted(maps.Values(spec.Services)))
	var commands []distro.Command
	for _, name := range names {
		d := s.read(name, false)
		if isOurs(name) || !d.mentions(s.disk, spec.Program.Name) {
			continue
		}
		command, runs := s.command(d, s.hasUsualName(name) || name == s.name)
		if runs || s.isSuspect(d, command) {
			commands = append(commands, command)
		}
		if runs || strings.HasPrefix(name, spec.Program.Name) {
			commands = append(commands, s.unused(d)...)
		}
	}
	for _, usual := range slices.Sorted(maps.Values(spec.Services)) {
		command := s.defaultCommand(usual, nil)
		command.Doubt = "" // a service that exists has had its say
		commands = append(commands, command)
	}
	return commands
}

// unused returns a service's settings whether or not they count.
func (s search) unused(d definition) []distro.Command {
	variables := distro.Command{Service: d.name, File: d.file, Environment: slices.Concat(s.usualVariables(d.name), d.variables)}
	var commands []distro.Command
	for _, process := range slices.Concat(d.processes, d.replaced) {
		traced := s.follow(process)
		for _, start := range traced.Starts {
			command := d.commandOf(s.spec.Program, start)
			command.Doubt = ""
			commands = append(commands, command)
		}
		for _, name := range slices.Sorted(maps.Keys(traced.Assigned)) {
			for _, value := range traced.Assigned[name] {
				variables.Environment = append(variables.Environment, settingOf(name, value))
			}
		}
	}
	return append(commands, variables)
}
