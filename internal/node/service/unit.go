package service

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/envfile"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace"
)

const unitSuffix = ".service"

// unit is a systemd service's settings, from its files or from the manager.
type unit struct {
	// name has no ".service".
	name string
	// file is the main file. It is empty for a unit that has only drop-ins.
	file string
	use  distro.Use

	commands []commandLine
	// replaced has the command lines that a later file has taken back.
	replaced []commandLine
	// inherited comes from the manager, and environment from the unit.
	inherited   []distro.Setting
	environment []distro.Setting
	// environmentFiles are patterns, with "-" before those that may be missing.
	environmentFiles []string
	// namesFiles is set if the unit says anything about files of variables.
	namesFiles bool
	unset      []string
	dir        string
	isOneShot  bool
	doubt      string
	// binds has each SOURCE:TARGET that is mounted for the service alone.
	binds []string
	// preparations has the text of each ExecStartPre.
	preparations []string
}

// commandLine is one ExecStart, before its variables are filled in.
type commandLine struct {
	file  string
	words []string
	// isLiteral is set by the prefix ":", which keeps variables from being filled in.
	isLiteral bool
}

// managerDirectories are the settings that also give the service a variable, with the directory that they are below.
var managerDirectories = map[string]distro.Setting{
	"StateDirectory":         {Name: "STATE_DIRECTORY", Value: "/var/lib"},
	"RuntimeDirectory":       {Name: "RUNTIME_DIRECTORY", Value: "/run"},
	"ConfigurationDirectory": {Name: "CONFIGURATION_DIRECTORY", Value: "/etc"},
	"CacheDirectory":         {Name: "CACHE_DIRECTORY", Value: "/var/cache"},
	"LogsDirectory":          {Name: "LOGS_DIRECTORY", Value: "/var/log"},
}

// apply takes in one directive of the [Service] section. An empty value empties a list.
func (u *unit) apply(d directive, file string) {
	expand := func(text string) string { return expandSpecifiers(text, u.name, u.file) }
	switch d.key {
	case "ExecStart":
		u.applyExecStart(d.value, file)
	case "ExecStartPre":
		if d.value == "" {
			u.preparations = nil
		}
		u.preparations = append(u.preparations, expand(d.value))
	case "BindPaths", "BindReadOnlyPaths":
		if d.value == "" {
			u.binds = nil
		}
		u.binds = append(u.binds, splitWords(expand(d.value), cEscapes)...)
	case "Environment":
		if d.value == "" {
			u.environment = nil
		}
		for _, word := range splitWords(d.value, cEscapes) {
			u.environment = appendVariable(u.environment, expand(word), file)
		}
	case "EnvironmentFile":
		u.namesFiles = true
		if d.value == "" {
			u.environmentFiles = nil
		} else if pattern := expand(d.value); path.IsAbs(strings.TrimPrefix(pattern, "-")) {
			u.environmentFiles = append(u.environmentFiles, pattern)
		}
	case "UnsetEnvironment":
		if d.value == "" {
			u.unset = nil
		}
		u.unset = append(u.unset, splitWords(expand(d.value), cEscapes)...)
	case "WorkingDirectory":
		u.dir = workingDirectory(expand(d.value))
	case "Type":
		u.isOneShot = d.value == "oneshot"
	case "RootDirectory", "RootImage":
		if d.value != "" && d.value != "/" {
			u.doubt = "it runs in a root directory of its own"
		}
	case "LoadCredential", "LoadCredentialEncrypted", "SetCredential", "SetCredentialEncrypted", "ImportCredential":
		u.inherited = appendVariable(u.inherited, expand("CREDENTIALS_DIRECTORY=%d"), file)
	}
	if variable, isDirectory := managerDirectories[d.key]; isDirectory && d.value != "" {
		var dirs []string
		for _, word := range splitWords(expand(d.value), cEscapes) {
			dirs = append(dirs, path.Join(variable.Value, word))
		}
		u.inherited = appendVariable(u.inherited, variable.Name+"="+strings.Join(dirs, ":"), file)
	}
}

func workingDirectory(value string) string {
	value = strings.TrimLeft(value, "-!")
	if value == "~" {
		return trace.Unknown
	}
	return value
}

func (u *unit) applyExecStart(value, file string) {
	if value == "" {
		u.replaced = append(u.replaced, u.commands...)
		u.commands = nil
		return
	}
	commands, isValid := splitCommands(value)
	if !isValid {
		u.doubt = "a quote in its command line is never closed"
	}
	for _, words := range commands {
		if len(words) == 0 {
			continue
		}
		program := strings.TrimLeft(words[0], "@-:+!|")
		prefixes := strings.TrimSuffix(words[0], program)
		arguments := words[1:]
		if strings.Contains(prefixes, "@") && len(arguments) > 0 {
			arguments = arguments[1:] // the name that the process is given
		}
		line := commandLine{file: file, isLiteral: strings.Contains(prefixes, ":")}
		for _, word := range slices.Concat([]string{program}, arguments) {
			line.words = append(line.words, expandSpecifiers(word, u.name, u.file))
		}
		if strings.Contains(prefixes, "|") {
			line.words = []string{"sh", "-c", strings.Join(line.words, " ")}
		}
		u.commands = append(u.commands, line)
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// appendVariable passes over what is not NAME=VALUE, as systemd does.
func appendVariable(variables []distro.Setting, assignment, file string) []distro.Setting {
	name, value, found := strings.Cut(assignment, "=")
	if !found || !variableName.MatchString(name) {
		return variables
	}
	return append(variables, distro.Setting{Name: name, Value: value, File: file})
}

// accountVariables depend on the version of systemd and on the user database.
var accountVariables = []string{"HOME", "LOGNAME", "SHELL", "USER", "INVOCATION_ID"}

// definition reads the unit's files of variables, which beat its own variables.
// usual has the variables that count if it names no such file.
func (u unit) definition(disk distro.Disk, usual []distro.Setting) definition {
	d := definition{name: u.name, file: u.file, use: u.use, doubt: u.doubt, isOneShot: u.isOneShot}
	if !u.namesFiles {
		d.variables = slices.Clone(usual)
	}
	d.variables = slices.Concat(u.inherited, d.variables, u.environment)
	for _, pattern := range u.environmentFiles {
		variables, doubt := readEnvironmentFiles(disk, pattern)
		d.variables = append(d.variables, variables...)
		if doubt != "" {
			d.doubt = doubt
		}
		if file := strings.TrimPrefix(pattern, "-"); !disk.Exists(file) && u.prepares(file) {
			d.doubt = "a file of its variables is not there yet, and an ExecStartPre may write it"
		}
	}
	d.covered = u.covered(disk)
	d.env = environmentOf(d.variables)
	maps.DeleteFunc(d.env, func(name string, value trace.Word) bool {
		return slices.Contains(u.unset, name) || slices.Contains(u.unset, name+"="+value.Text)
	})
	for _, line := range u.commands {
		d.file = line.file
		d.processes = append(d.processes, line.process(d.env, u.dir))
	}
	for _, line := range u.replaced {
		d.replaced = append(d.replaced, line.process(d.env, u.dir))
	}
	return d
}

// prepares reports whether an ExecStartPre has a file's whole path in it.
func (u unit) prepares(file string) bool {
	isSeparator := func(char rune) bool { return strings.ContainsRune(" \t\"'<>|&;()=", char) }
	return slices.ContainsFunc(u.preparations, func(line string) bool {
		return slices.Contains(strings.FieldsFunc(line, isSeparator), file)
	})
}

// covered returns the targets of the unit's mounts. It leaves out those that this
// process sees too, as it does when the service itself runs it.
func (u unit) covered(disk distro.Disk) []string {
	var targets []string
	for _, bind := range u.binds {
		bind, isOptional := strings.CutPrefix(bind, "-")
		source, rest, _ := strings.Cut(bind, ":")
		target, _, _ := strings.Cut(rest, ":")
		sourceInfo, err := disk.Stat(source)
		targetInfo, _ := disk.Stat(target) // a missing file is the same as no other
		isSkipped := isOptional && err != nil
		isSame := path.Clean(source) == path.Clean(target) || os.SameFile(sourceInfo, targetInfo)
		if target != "" && !isSkipped && !isSame {
			targets = append(targets, path.Clean(target))
		}
	}
	return targets
}

func (line commandLine) process(env map[string]trace.Word, dir string) trace.Process {
	words := make([]trace.Word, len(line.words))
	for i, text := range line.words {
		words[i] = trace.Word{Text: text, File: line.file}
	}
	if !line.isLiteral {
		visible := map[string]trace.Word{}
		for _, name := range accountVariables {
			visible[name] = trace.Word{Text: trace.Unknown, File: line.file}
		}
		maps.Copy(visible, env)
		// The program itself is never a variable.
		words = append(words[:1:1], expandVariables(words[1:], visible)...)
	}
	return trace.Process{Args: words, Env: env, Dir: dir}
}

func environmentOf(variables []distro.Setting) map[string]trace.Word {
	env := map[string]trace.Word{}
	for _, variable := range variables {
		env[variable.Name] = trace.Word{Text: variable.Value, File: variable.File}
	}
	return env
}

// readEnvironmentFiles reads the files that one EnvironmentFile names. A missing
// one sets nothing, even if the unit cannot start until someone writes it.
func readEnvironmentFiles(disk distro.Disk, pattern string) (variables []distro.Setting, doubt string) {
	pattern = strings.TrimPrefix(pattern, "-")
	if strings.Contains(pattern, trace.Unknown) {
		return nil, "the name of a file of its variables depends on the running machine"
	}
	files := []string{pattern}
	if strings.ContainsAny(pattern, "*?[") {
		files = glob(disk, pattern)
	}
	for _, file := range files {
		read, err := readVariables(disk, file)
		variables = append(variables, read...)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			doubt = "its variables are in a file that cannot be read (" + err.Error() + ")"
		}
	}
	return variables, doubt
}

func readVariables(disk distro.Disk, file string) ([]distro.Setting, error) {
	if info, err := disk.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, nil // such as a link to /dev/null
	}
	text, err := disk.Read(file)
	values := envfile.Parse(text)
	var variables []distro.Setting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		variables = append(variables, distro.Setting{Name: name, Value: values[name], File: file})
	}
	return variables, err
}

// glob returns sorted absolute paths. As in a shell, a wildcard matches no leading dot.
func glob(disk distro.Disk, pattern string) []string {
	matches, _ := fs.Glob(disk.FS, path.Join(".", pattern))
	var files []string
	for _, match := range matches {
		isHidden := strings.HasPrefix(path.Base(match), ".") && !strings.HasPrefix(path.Base(pattern), ".")
		if !isHidden {
			files = append(files, "/"+match)
		}
	}
	return files
}
