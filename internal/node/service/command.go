package service

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace"
)

// definition is a service under either manager, before its wrappers are followed.
type definition struct {
	name string
	file string
	use  distro.Use
	// processes are what the manager starts, and replaced what it would but for a later file.
	processes []trace.Process
	replaced  []trace.Process
	// variables has every setting of a variable, and env those that count.
	variables []distro.Setting
	env       map[string]trace.Word
	// text is an OpenRC service's script and settings.
	text      string
	isOpenRC  bool
	isOneShot bool
	doubt     string
	// covered has the paths at which the service sees other files than we do.
	covered []string
}

// mentions reports whether it is worth following the service in search of a program.
func (d definition) mentions(disk distro.Disk, program string) bool {
	texts := []string{d.name, d.text}
	for _, variable := range d.variables {
		texts = append(texts, variable.Value)
	}
	for _, process := range slices.Concat(d.processes, d.replaced) {
		for _, word := range process.Args {
			texts = append(texts, word.Text)
			for field := range strings.FieldsSeq(word.Text) {
				if !d.isOpenRC && path.IsAbs(field) && trace.FirstLine(disk, field) != "" {
					script, _ := disk.Read(field)
					texts = append(texts, script)
				}
			}
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, program) })
}

// buildSuffix matches what release files and wrappers add to a program's name.
var buildSuffix = regexp.MustCompile(`^([-_.](v?\d.*|linux.*|arm.*|amd64|s390x|bin|real|orig|wrapped))?$`)

// isProgram reports whether a command line runs a node, and not one of the program's tools.
func isProgram(program distro.Program, args []trace.Word) bool {
	name := strings.TrimPrefix(path.Base(args[0].Text), ".")
	suffix, hasName := strings.CutPrefix(name, program.Name)
	if !hasName || !buildSuffix.MatchString(suffix) {
		return false
	}
	line := parseArguments(program, args[1:])
	asksOnly := slices.ContainsFunc(line.flags, func(flag distro.Setting) bool { return flag.Name == "version" || flag.Name == "help" })
	_, hasRole := program.Roles[line.subcommand]
	return !asksOnly && (hasRole || strings.HasPrefix(line.subcommand, trace.Unknown))
}

// arguments is a program's command line, taken apart.
type arguments struct {
	subcommand string
	flags      []distro.Setting
	// isOpen is set if a word that is not known could be any flag.
	isOpen bool
}

func parseArguments(program distro.Program, words []trace.Word) arguments {
	var line arguments
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		name, value, hasValue := strings.Cut(strings.TrimLeft(word.Text, "-"), "=")
		line.isOpen = line.isOpen || strings.Contains(name, trace.Unknown)
		isFlag := strings.HasPrefix(word.Text, "-")
		switch {
		case !isFlag && line.subcommand == "":
			line.subcommand = word.Text
		case !isFlag:
			line.flags = append(line.flags, settingOf("", word))
		case name == "":
		case hasValue:
			line.flags = append(line.flags, settingOf(name, word.Part(value)))
		case len(words) > 0 && line.takes(program, name, words[0].Text):
			line.flags = append(line.flags, settingOf(name, words[0]))
			words = words[1:]
		default:
			line.flags = append(line.flags, distro.Setting{Name: name, Value: "true", File: word.Source()})
		}
	}
	return line
}

// takes reports whether next is the value of a flag.
func (a arguments) takes(program distro.Program, flag, next string) bool {
	_, isRole := program.Roles[next]
	isSubcommand := isRole && next != "" && a.subcommand == ""
	isSwitch := program.Switches != nil && program.Switches.MatchString(flag)
	return !isSwitch && !isSubcommand && !strings.HasPrefix(next, "-")
}

func settingOf(name string, value trace.Word) distro.Setting {
	if !value.IsKnown() {
		return distro.Setting{Name: name, File: value.File, Computed: true}
	}
	return distro.Setting{Name: name, Value: value.Text, File: value.Source()}
}

func settingsOf(env map[string]trace.Word) []distro.Setting {
	var settings []distro.Setting
	for _, name := range slices.Sorted(maps.Keys(env)) {
		settings = append(settings, settingOf(name, env[name]))
	}
	return settings
}

// commandOf describes one start of the program.
func (d definition) commandOf(program distro.Program, start trace.Process) distro.Command {
	line := parseArguments(program, start.Args[1:])
	command := distro.Command{
		Service:     d.name,
		File:        d.file,
		Role:        program.Roles[line.subcommand],
		Use:         d.use,
		Flags:       line.flags,
		Environment: settingsOf(start.Env),
		Dir:         start.Dir,
		Doubt:       d.doubt,
		Covered:     d.covered,
	}
	if line.isOpen {
		command.Doubt = cmp.Or(d.doubt, "some of its flags are only worked out when it starts")
	}
	if strings.Contains(start.Dir, trace.Unknown) {
		command.Dir = ""
		command.Flags = withoutRelativePaths(command.Flags)
		command.Environment = withoutRelativePaths(command.Environment)
	}
	return command
}

var pathSetting = regexp.MustCompile(`(?i)(dir|file|config|^[cd])$`)

// withoutRelativePaths is for a program whose working directory is not known.
func withoutRelativePaths(settings []distro.Setting) []distro.Setting {
	for i, setting := range settings {
		if pathSetting.MatchString(setting.Name) && setting.Value != "" && !path.IsAbs(setting.Value) {
			settings[i] = distro.Setting{Name: setting.Name, File: setting.File, Computed: true}
		}
	}
	return settings
}

// merge returns what two possible starts have in common. A setting in which they differ is computed.
func merge(a, b distro.Command) distro.Command {
	if a.Role != b.Role {
		a.Role = ""
	}
	if a.Dir != b.Dir {
		a.Flags = withoutRelativePaths(a.Flags)
		a.Environment = withoutRelativePaths(a.Environment)
	}
	a.Flags = mergeSettings(a.Flags, b.Flags)
	a.Environment = mergeSettings(a.Environment, b.Environment)
	a.Doubt = cmp.Or(a.Doubt, b.Doubt)
	return a
}

func mergeSettings(a, b []distro.Setting) []distro.Setting {
	named := func(settings []distro.Setting, name string) []distro.Setting {
		return slices.DeleteFunc(slices.Clone(settings), func(setting distro.Setting) bool { return setting.Name != name })
	}
	sameValue := func(x, y distro.Setting) bool { return x.Value == y.Value && x.Computed == y.Computed }
	var merged []distro.Setting
	done := map[string]bool{}
	for _, setting := range slices.Concat(a, b) {
		if done[setting.Name] {
			continue
		}
		done[setting.Name] = true
		if own := named(a, setting.Name); slices.EqualFunc(own, named(b, setting.Name), sameValue) {
			merged = append(merged, own...)
		} else {
			merged = append(merged, distro.Setting{Name: setting.Name, File: setting.File, Computed: true})
		}
	}
	return merged
}
