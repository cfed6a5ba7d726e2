package distro

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Program is how to tell a distribution's program in a service's command line.
type Program struct {
	// Name is that of the executable file.
	Name string
	// Roles has the role that each subcommand runs. A program without subcommands has the key "".
	Roles map[string]identity.Role
	// Switches matches the names of the flags that take no value.
	Switches *regexp.Regexp
	// VariableDir is where its installer puts SERVICE.env for OpenRC. It may be empty.
	VariableDir string
}

// Setting is a flag or a variable, and the file that holds its value. The value
// may be a token, so a message names the File and never the Value.
type Setting struct {
	// Name is a variable's whole name, or a flag's without its dashes. It is empty
	// for an argument that belongs to no flag.
	Name  string
	Value string
	File  string
	// Computed is set if the value is only worked out when the service starts.
	// Value is then empty.
	Computed bool
}

// Use is how far a service is in use. A higher one outranks a lower.
type Use int

// The uses.
const (
	// Masked is a service that its manager refuses to start.
	Masked Use = iota
	Installed
	Enabled
	Running
	// Calling is the service whose start is running this very process.
	Calling
)

// Command is how one service runs a distribution's program. The zero Command is
// a program that is given nothing.
type Command struct {
	// Service is the name to restart it by.
	Service string
	// File holds the command line. It is empty if the service is not installed yet.
	File string
	// Role is empty if the command line does not tell it.
	Role identity.Role
	Use  Use

	// Flags are in their order. One that is given no value has "true".
	Flags []Setting
	// Environment has each variable once.
	Environment []Setting
	// Dir is the working directory. It is empty for the root.
	Dir string
	// ChangesUser is set if a wrapper runs the program as a user other than root.
	ChangesUser bool
	// Covered has the paths over which the service mounts others for itself alone.
	Covered []string

	// Doubt says why the program may get flags or variables beyond these. It names
	// files, and no word of the command.
	Doubt string
}

// String keeps the flags out of a message that prints a whole Command.
func (c Command) String() string { return c.Service }

// Flag returns the last setting of a flag that goes by any of names.
func (c Command) Flag(names ...string) (Setting, bool) {
	for _, flag := range slices.Backward(c.Flags) {
		if slices.Contains(names, flag.Name) {
			return flag, true
		}
	}
	return Setting{}, false
}

// Variable returns a variable of the service, or the zero Setting.
func (c Command) Variable(name string) Setting {
	for _, variable := range c.Environment {
		if variable.Name == name {
			return variable
		}
	}
	return Setting{}
}

// Path returns the absolute path that the program means by name. It keeps "" as it is.
func (c Command) Path(name string) string {
	switch {
	case name == "":
		return ""
	case path.IsAbs(name):
		return path.Clean(name)
	}
	return path.Join("/", c.Dir, name)
}

// Covers reports whether the service sees another file at an absolute path than we do.
func (c Command) Covers(name string) bool {
	return slices.ContainsFunc(c.Covered, func(target string) bool { return strings.HasPrefix(name+"/", target+"/") })
}

// UnknownFlagsError says that a path of the service cannot be known without running it.
type UnknownFlagsError struct {
	Command Command
	// Reason and WayOut are clauses.
	Reason string
	WayOut string
}

func (e UnknownFlagsError) Error() string {
	return fmt.Sprintf("cannot tell how the service %s (%s) is configured: %s; %s", e.Command.Service, e.Command.File, e.Reason, e.WayOut)
}

// Services is every service of a host that runs one program.
type Services struct {
	// Commands are in the order of their names. If the user named a service that
	// exists, it is the only one.
	Commands []Command
	// NameIsUnknown is set if the user named a service that does not exist.
	NameIsUnknown bool
	// Suspects are in use and named after the program, but cannot be followed to it.
	Suspects []Command
	// Defaults has for each role what is known of the usual service, for a host
	// on which nothing runs that role yet.
	Defaults map[identity.Role]Command
}

// AmbiguousError names services of which any may be the node's.
type AmbiguousError struct{ Services []string }

func (e AmbiguousError) Error() string {
	return fmt.Sprintf("the services %s are equally likely to be this node's; choose one with --service, or disable the others", strings.Join(e.Services, " and "))
}

// For returns the service that runs a role. With an AmbiguousError it returns the
// one with the usual name, or else the first.
func (s Services) For(role identity.Role) (Command, error) {
	usual := s.Defaults[role]
	candidates := mostUsed(s.Commands, func(c Command) bool { return c.Role == role || c.Role == "" })
	if len(candidates) == 0 {
		candidates = mostUsed(s.Commands, func(c Command) bool { return c.Service == usual.Service })
	}
	if len(candidates) == 0 {
		return usual, nil
	}
	index := slices.IndexFunc(candidates, func(c Command) bool { return c.Service == usual.Service })
	chosen := candidates[max(index, 0)]
	chosen.Role = role
	if len(candidates) > 1 {
		return chosen, ambiguous(candidates)
	}
	return chosen, nil
}

// Role returns the role of the service that is in use. It is empty if the
// services do not tell, as when a package has installed one for each role.
func (s Services) Role() (identity.Role, error) {
	candidates := mostUsed(s.Commands, func(c Command) bool { return c.Use != Masked })
	if len(candidates) == 0 {
		return "", nil
	}
	first := candidates[0]
	differ := slices.ContainsFunc(candidates, func(c Command) bool { return c.Role != first.Role })
	switch {
	case !differ:
		return first.Role, nil
	case first.Use == Installed:
		return "", nil
	}
	return "", ambiguous(candidates)
}

// InUse returns the services that are enabled or running.
func (s Services) InUse() []Command {
	return slices.DeleteFunc(slices.Clone(s.Commands), func(c Command) bool { return c.Use < Enabled })
}

// mostUsed returns those of the commands that fit which none of them outranks.
func mostUsed(commands []Command, fits func(Command) bool) []Command {
	var best []Command
	for _, command := range commands {
		switch {
		case !fits(command):
		case len(best) == 0 || command.Use > best[0].Use:
			best = []Command{command}
		case command.Use == best[0].Use:
			best = append(best, command)
		}
	}
	return best
}

func ambiguous(commands []Command) error {
	var names []string
	for _, command := range commands {
		names = append(names, command.Service)
	}
	return AmbiguousError{Services: names}
}
