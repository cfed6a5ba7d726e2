package service

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace"
)

// Finder finds the services that run a distribution. It asks systemd where that
// runs the host, and otherwise reads files by their manager's rules. It looks
// once for each distribution, and then gives the same answer.
type Finder struct {
	disk distro.Disk
	// isLive is set for the machine that this process runs on.
	isLive  bool
	manager Manager
	// name is the service that the user chose, or "".
	name string

	mutex sync.Mutex
	units func() unitFiles
	found map[string]distro.Services
	// unrelated has each program and service that were seen to have nothing to do
	// with each other. Most of a host's services are, and reading them is most of the work.
	unrelated map[[2]string]bool
}

// NewFinder returns a Finder for a host. name and manager are what the user chose, and may be empty.
func NewFinder(h host.Host, name string, manager Manager) *Finder {
	// The machine's own manager knows nothing of a node under --root.
	isLive := h.Path("/") == "/"
	switch {
	case manager != "":
	case isLive && h.Exists("/run/systemd/system"):
		manager = Systemd
	case h.Exists("/run/openrc"):
		manager = OpenRC
	}
	return newFinder(h.Disk, isLive, name, manager)
}

// InImage returns a Finder that only reads files. name may be empty.
func InImage(disk distro.Disk, name string) *Finder { return newFinder(disk, false, name, "") }

func newFinder(disk distro.Disk, isLive bool, name string, manager Manager) *Finder {
	return &Finder{
		disk:      disk,
		isLive:    isLive,
		manager:   manager,
		name:      strings.TrimSuffix(name, unitSuffix),
		units:     sync.OnceValue(func() unitFiles { return indexUnits(disk) }),
		found:     map[string]distro.Services{},
		unrelated: map[[2]string]bool{},
	}
}

// rereadAllAfter is how long a service that has nothing to do with a program is passed over.
const rereadAllAfter = 10 * time.Minute

// EachObservation returns a function that gives f, and from then on a Finder that
// looks anew. Each is for use until the next call.
func (f *Finder) EachObservation() func() *Finder {
	next := f
	readAll := time.Now()
	return func() *Finder {
		current := next
		next = newFinder(f.disk, f.isLive, f.name, f.manager)
		if time.Since(readAll) < rereadAllAfter {
			next.unrelated = current.unrelated
		} else {
			readAll = time.Now()
		}
		return current
	}
}

// Unnamed returns a Finder that disregards the service that the user chose.
func (f *Finder) Unnamed() *Finder { return newFinder(f.disk, f.isLive, "", f.manager) }

// Name returns the service that the user chose, or "".
func (f *Finder) Name() string { return f.name }

// IsNamed reports whether the user chose a service.
func (f *Finder) IsNamed() bool { return f.name != "" }

// Find returns every service that runs a distribution's program.
func (f *Finder) Find(spec distro.Spec) distro.Services {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	key := fmt.Sprint(spec.Program.Name, spec.Services)
	if _, done := f.found[key]; !done {
		f.found[key] = search{Finder: f, spec: spec}.services()
	}
	return f.found[key]
}

// search is a Finder's look for one distribution.
type search struct {
	*Finder

	spec distro.Spec
}

func (f *Finder) asksSystemd() bool { return f.isLive && f.manager == Systemd }

func (s search) services() distro.Services {
	found := distro.Services{Defaults: map[identity.Role]distro.Command{}}
	chosen := cmp.Or(s.units().aliases[s.name], s.name)
	if chosen != "" && s.exists(chosen) {
		command, _ := s.command(s.read(chosen, true), true)
		found.Commands = []distro.Command{command}
		for role := range s.spec.Services {
			found.Defaults[role] = command
		}
		return found
	}
	found.NameIsUnknown = chosen != ""
	commands, suspects := s.candidates()
	found.Commands = commands
	found.Suspects = suspects
	for role, usual := range s.spec.Services {
		command := s.defaultCommand(usual, found.Commands)
		command.Role = role
		if len(found.Commands) == 0 && len(suspects) > 0 {
			command.File = suspects[0].File
			command.Doubt = fmt.Sprintf("the service %s may run %s, and cannot be followed", suspects[0].Service, s.spec.Program.Name)
		}
		found.Defaults[role] = command
	}
	return found
}

// candidates returns the services that run the program, and those of which only the name says so.
func (s search) candidates() (commands, suspects []distro.Command) {
	program := s.spec.Program.Name
	for _, name := range s.names() {
		isTemplate := strings.HasSuffix(name, "@")
		pair := [2]string{program, name}
		if isTemplate || isOurs(name) || s.unrelated[pair] {
			continue
		}
		d := s.read(name, false)
		if !d.mentions(s.disk, program) {
			s.unrelated[pair] = true
			continue
		}
		isUsual := s.hasUsualName(name)
		command, runs := s.command(d, isUsual)
		if s.asksSystemd() && (runs || strings.Contains(name, program)) {
			command, runs = s.command(s.read(name, true), isUsual)
		}
		switch {
		case runs:
			commands = append(commands, command)
		case s.isSuspect(d, command):
			suspects = append(suspects, command)
		}
	}
	return commands, suspects
}

// isSuspect reports whether a daemon that cannot be followed is named as the program's installer names services.
func (s search) isSuspect(d definition, command distro.Command) bool {
	isDaemon := command.Use >= distro.Enabled && !d.isOneShot
	return command.Doubt != "" && isDaemon && strings.HasPrefix(d.name, s.spec.Program.Name+"-")
}

// defaultCommand returns what the drop-ins and the usual files of variables hold for a service that is not there yet.
func (s search) defaultCommand(name string, found []distro.Command) distro.Command {
	if i := slices.IndexFunc(found, func(c distro.Command) bool { return c.Service == name }); i >= 0 {
		return found[i]
	}
	d := s.read(name, false)
	if settings := "/etc/conf.d/" + name; len(d.processes) == 0 && s.disk.Exists(settings) {
		d = s.readOpenRC(name, "/etc/init.d/"+name, s.spec.Program.Name, nil)
		d.file = ""
		d.processes[0].Env = environmentOf(s.usualVariables(name))
	}
	command, _ := s.command(d, true)
	return command
}

func isOurs(name string) bool { return strings.HasPrefix(name, "k3spki") }

func (s search) names() []string {
	names := s.units().names()
	if s.asksSystemd() {
		names = append(names, runningUnits()...)
	} else {
		names = append(names, openRCNames(s.disk)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s search) exists(name string) bool {
	return !isOurs(name) && (s.units().has(name) || slices.Contains(s.names(), name))
}

// read returns a service from its files, or from systemd if ask is set and that runs the host.
func (s search) read(name string, ask bool) definition {
	var usual []distro.Setting
	if strings.Contains(name, s.spec.Program.Name) || name == s.name {
		usual = s.usualVariables(name)
	}
	u := s.units().read(name)
	if ask && s.asksSystemd() {
		u = askUnit(u)
	}
	prefersScript := s.manager == OpenRC || len(u.commands) == 0 && !s.asksSystemd()
	if script := openRCScript(s.disk, name); prefersScript && script != "" {
		program := ""
		if s.hasUsualName(name) {
			program = s.spec.Program.Name
		}
		return s.readOpenRC(name, script, program, usual)
	}
	return u.definition(s.disk, usual)
}

// usualVariables reads the files in which installers and packages put a service's variables.
func (s search) usualVariables(name string) []distro.Setting {
	files := []string{"/etc/conf.d/" + name}
	if dir := s.spec.Program.VariableDir; dir != "" {
		files = append(files, path.Join(dir, name+".env"))
	}
	files = append(files, "/etc/default/"+name, "/etc/sysconfig/"+name)
	for _, dir := range []string{"/lib", "/usr/lib", "/usr/local/lib", "/etc"} {
		base := path.Join(dir, "systemd/system", name)
		files = append(files, base+".env", base+".service.env")
	}
	var variables []distro.Setting
	for _, file := range files {
		read, _ := readVariables(s.disk, file) // most are missing
		variables = append(variables, read...)
	}
	return variables
}

// rolesByName returns the roles for which name is the usual one, or is PROGRAM-SUBCOMMAND.
func (s search) rolesByName(name string) []identity.Role {
	var roles []identity.Role
	subcommand, hasPrefix := strings.CutPrefix(name, s.spec.Program.Name+"-")
	for role, usual := range s.spec.Services {
		if usual == name || hasPrefix && s.spec.Program.Roles[subcommand] == role {
			roles = append(roles, role)
		}
	}
	return roles
}

func (s search) hasUsualName(name string) bool { return len(s.rolesByName(name)) > 0 }

func (s search) follow(p trace.Process) trace.Result {
	program := s.spec.Program
	tracer := trace.Tracer{
		Disk:      s.disk,
		Name:      program.Name,
		IsProgram: func(args []trace.Word) bool { return isProgram(program, args) },
	}
	return tracer.Follow(p)
}

// command follows a service to the program. One that isExpected to run it counts
// as doing so even if it cannot be followed.
func (s search) command(d definition, isExpected bool) (command distro.Command, runs bool) {
	program := s.spec.Program
	var last trace.Result
	for _, process := range slices.Backward(d.processes) {
		last = s.follow(process)
		if len(last.Starts) == 0 {
			continue
		}
		command = d.commandOf(program, last.Starts[0])
		for _, start := range last.Starts[1:] {
			command = merge(command, d.commandOf(program, start))
		}
		command.Doubt = cmp.Or(command.Doubt, last.Doubt)
		command.ChangesUser = last.ChangesUser
		return command, true
	}
	return s.unfollowed(d, last, isExpected)
}

// unfollowed describes a service that was not seen to start the program.
func (s search) unfollowed(d definition, traced trace.Result, isExpected bool) (command distro.Command, runs bool) {
	program := s.spec.Program
	outer := trace.Process{Args: []trace.Word{{}}, Env: d.env}
	switch {
	case len(d.processes) == 0:
		d.file = ""
	case !d.isOpenRC:
		outer = d.processes[len(d.processes)-1]
	case traced.Daemon != nil:
		outer = *traced.Daemon
	}
	name := outer.Args[0].Text
	// A bare name that is nowhere on this disk is no wrapper that could move a path.
	isAbsent := d.isOpenRC && name != "" && !trace.IsWrapper(name) && trace.Locate(s.disk, outer) == ""
	isDirect := len(d.processes) == 0 || path.Base(name) == program.Name || isAbsent
	if !isDirect {
		d.doubt = cmp.Or(d.doubt, "it starts a script or program that cannot be followed to "+program.Name)
		outer.Args = passedOn(program, outer.Args)
	}
	command = d.commandOf(program, outer)
	if roles := s.rolesByName(d.name); command.Role == "" && len(roles) == 1 {
		command.Role = roles[0]
	}
	isInstalled := d.file != "" || d.use != distro.Masked && s.units().has(d.name)
	return command, isExpected && isInstalled
}

// passedOn drops a wrapper's own arguments, which are those before a subcommand of the program.
func passedOn(program distro.Program, args []trace.Word) []trace.Word {
	for i := 1; i < len(args); i++ {
		if _, isRole := program.Roles[args[i].Text]; isRole {
			return args[i-1:]
		}
	}
	return args[:1]
}
