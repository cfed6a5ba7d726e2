package trace

import (
	"cmp"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

var (
	shells = []string{"sh", "ash", "bash", "dash", "ksh"}
	// gates are k3spki's own scripts, which run install and then their arguments.
	gates = []string{"before-start", "k3spki-gate"}
	// plainWrappers end in a command line, which they run with the same files and variables.
	plainWrappers = []string{
		"catatonit", "cgexec", "choom", "chrt", "dumb-init", "flock", "ionice", "ip", "nice", "nohup", "numactl", "prlimit",
		"runcon", "setsid", "stdbuf", "systemd-cat", "systemd-inhibit", "taskset", "time", "timeout", "tini",
	}
	// bystanders may have a program's name among their arguments, and do not start it.
	bystanders = []string{
		"chgrp", "chmod", "chown", "cp", "ebegin", "echo", "eerror", "einfo", "ewarn", "grep", "install", "journalctl", "k3spki",
		"killall", "ln", "logger", "ls", "mkdir", "mv", "pgrep", "pidof", "pkill", "printf", "rc-service", "rm", "service", "systemctl", "tar",
	}
	searchPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
)

// IsWrapper reports whether a program is known to start another.
func IsWrapper(program string) bool {
	name := path.Base(program)
	_, isSwitcher := switchers[name]
	return name == "env" || isSwitcher || slices.Contains(slices.Concat(shells, gates, plainWrappers), name)
}

// exec follows a process. isMain is set if it takes the place of the service's own.
func (w *way) exec(p Process, isMain bool) {
	w.depth++
	defer func() { w.depth-- }()
	if len(p.Args) == 0 || w.isOver() {
		return
	}
	name := path.Base(p.Args[0].Text)
	_, isSwitcher := switchers[name]
	switch {
	case slices.Contains(bystanders, name):
	case isSwitcher:
		w.execAs(p, isMain)
	case slices.Contains(gates, name), name == "busybox":
		w.exec(p.with(p.Args[1:]), isMain)
	case slices.Contains(shells, name):
		w.execShell(p, isMain)
	case name == "env":
		w.execEnv(p, isMain)
	case name == "start-stop-daemon", name == "supervise-daemon":
		w.execDaemon(p)
	case slices.Contains(plainWrappers, name):
		w.execTail(p, isMain)
	default:
		w.execFile(p, isMain)
	}
}

// execFile follows a script, or the program itself, or a wrapper that we know nothing of.
func (w *way) execFile(p Process, isMain bool) {
	file := Locate(w.Disk, p)
	if shellScript.MatchString(FirstLine(w.Disk, file)) {
		wasInStandIn := w.inStandIn
		w.inStandIn = wasInStandIn || w.IsProgram(p.Args)
		w.runFile(file, p, isMain)
		w.inStandIn = wasInStandIn
	}
	if w.start != nil {
		return
	}
	if w.IsProgram(p.Args) {
		w.start = cmp.Or(w.renamed, &p)
		return
	}
	if slices.Contains(w.result.Scripts, file) {
		return
	}
	for i := 1; i+1 < len(p.Args); i++ {
		hasSubcommand := !strings.HasPrefix(p.Args[i+1].Text, "-")
		if hasSubcommand && w.IsProgram(p.Args[i:]) {
			w.result.doubt("it is started through another program, which may change its paths")
			start := p.with(p.Args[i:])
			w.start = &start
			return
		}
	}
	if w.inStandIn && w.isRenamed(p, isMain) {
		w.renamed = &p
	}
}

// isRenamed reports whether a command would start the program if it had its name.
func (w *way) isRenamed(p Process, isMain bool) bool {
	hasSubcommand := len(p.Args) > 1 && p.Args[1].IsKnown() && !isFlag(p.Args[1])
	named := slices.Concat([]Word{{Text: w.Name}}, p.Args[1:])
	return (isMain || hasSubcommand) && w.IsProgram(named)
}

// execTail finds where a plain wrapper's own arguments end, by trying each place.
func (w *way) execTail(p Process, isMain bool) {
	for i := 1; i < len(p.Args) && !w.isOver(); i++ {
		tail := p.with(p.Args[i:])
		if IsWrapper(tail.Args[0].Text) || w.IsProgram(tail.Args) || FirstLine(w.Disk, Locate(w.Disk, tail)) != "" {
			w.exec(tail, isMain)
			return
		}
	}
}

func (w *way) execEnv(p Process, isMain bool) {
	next := p.with(p.Args[1:])
	for len(next.Args) > 0 {
		word := next.Args[0]
		name, value, assigns := strings.Cut(word.Text, "=")
		hasValue := len(next.Args) > 1
		switch {
		case word.Text == "--":
		case word.Text == "-", word.Text == "-i", word.Text == "--ignore-environment":
			clear(next.Env)
		case name == "--unset" && assigns:
			delete(next.Env, value)
		case name == "--chdir" && assigns:
			next.Dir = resolve(next.Dir, value)
		case (name == "-u" || name == "--unset") && hasValue:
			next.Args = next.Args[1:]
			delete(next.Env, next.Args[0].Text)
		case (name == "-C" || name == "--chdir") && hasValue:
			next.Args = next.Args[1:]
			next.Dir = resolve(next.Dir, next.Args[0].Text)
		case strings.HasPrefix(name, "-"), strings.HasPrefix(name, Unknown) && hasValue:
			w.result.doubt("env is given something that cannot be followed")
		case assigns:
			next.Env[name] = word.Part(value)
		default:
			w.exec(next, isMain)
			return
		}
		next.Args = next.Args[1:]
	}
}

// execDaemon follows OpenRC's two starters. The program is named by --exec, or
// else comes last before "--".
func (w *way) execDaemon(p Process) {
	options := p.Args[1:]
	var arguments []Word
	if end := slices.IndexFunc(options, func(word Word) bool { return word.Text == "--" }); end >= 0 {
		arguments = options[end+1:]
		options = options[:end]
	}
	if len(options) == 0 {
		return
	}
	next := p.with(nil)
	program := options[len(options)-1:]
	for i, option := range options[:len(options)-1] {
		value := options[i+1]
		switch option.Text {
		case "--stop", "-K", "--signal":
			return
		case "--exec", "-x":
			program = options[i+1:]
			if end := slices.IndexFunc(program, isFlag); end >= 0 {
				program = program[:end]
			}
		case "--env", "-e":
			name, text, _ := strings.Cut(value.Text, "=")
			next.Env[name] = value.Part(text)
		case "--chdir", "-d":
			next.Dir = resolve(next.Dir, value.Text)
		case "--chroot", "-r":
			w.result.doubt("it runs in a root directory of its own")
		}
	}
	next.Args = slices.Concat(program, arguments)
	if len(next.Args) > 0 {
		w.result.Daemon = &next
	}
	w.exec(next, true)
}

func isFlag(word Word) bool { return strings.HasPrefix(word.Text, "-") }

// execShell follows "sh -c TEXT NAME ARGS" and "sh FILE ARGS".
func (w *way) execShell(p Process, isMain bool) {
	args := p.Args[1:]
	var isText, exportsAll bool
	for len(args) > 0 && (isFlag(args[0]) || strings.HasPrefix(args[0].Text, "+")) {
		option := args[0].Text
		args = args[1:]
		if strings.HasPrefix(option, "--") {
			continue
		}
		isText = isText || strings.Contains(option, "c")
		exportsAll = exportsAll || strings.Contains(option, "a")
		if strings.HasSuffix(option, "o") && len(args) > 0 {
			args = args[1:] // the name of an option, as in -o pipefail
		}
	}
	switch {
	case len(args) == 0:
	case isText:
		parameters := args[1:]
		if len(parameters) == 0 {
			parameters = p.Args[:1]
		}
		s := w.newShell(p.with(parameters))
		s.exportsAll = exportsAll
		s.eval(args[0])
	case slices.Contains(gates, path.Base(args[0].Text)):
		w.exec(p.with(args), isMain)
	default:
		w.runFile(resolve(p.Dir, args[0].Text), p.with(args), isMain)
	}
}

// runFile follows a shell script, unless it is a helper that has nothing to do with the program.
func (w *way) runFile(file string, p Process, isMain bool) {
	if !isMain {
		text, _ := w.Disk.Read(file)
		isPassedOn := slices.ContainsFunc(p.Args[1:], func(word Word) bool { return path.Base(word.Text) == w.Name })
		if !strings.Contains(text, w.Name) && !isPassedOn {
			return
		}
	}
	w.newShell(p).source(file)
}

// script is a file that has been parsed. Its statements are nil if it could not be.
type script struct {
	statements *syntax.File
}

func (w *way) load(file string) *syntax.File {
	if known, found := w.scripts[file]; found {
		return known.statements
	}
	var loaded script
	if text, err := w.Disk.Read(file); err == nil {
		loaded.statements = parse(text)
		w.result.Scripts = append(w.result.Scripts, file)
	}
	w.scripts[file] = loaded
	return loaded.statements
}

// parse returns nil for text that is no shell script. The parser's message could quote a token.
func parse(text string) *syntax.File {
	text = strings.TrimPrefix(text, "\ufeff")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	parsed, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	return parsed
}

var shellScript = regexp.MustCompile(`^#!.*[/ ](a|ba|da|k)?sh\b`)

// FirstLine returns a script's "#!" line, and "" for any other file.
func FirstLine(disk distro.Disk, file string) string {
	info, err := disk.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	opened, err := disk.FS.Open(strings.TrimPrefix(path.Clean(file), "/"))
	if err != nil {
		return ""
	}
	defer opened.Close()
	head, _ := io.ReadAll(io.LimitReader(opened, 256))
	line, _, _ := strings.Cut(strings.TrimPrefix(string(head), "\ufeff"), "\n")
	if !strings.HasPrefix(line, "#!") {
		return ""
	}
	return line
}

// Locate returns the file of a process's program. It is "" for a bare name that is in no usual place.
func Locate(disk distro.Disk, p Process) string {
	name := p.Args[0].Text
	if strings.Contains(name, "/") {
		return resolve(p.Dir, name)
	}
	for _, dir := range slices.Concat(strings.Split(p.Env["PATH"].Text, ":"), searchPath) {
		if file := path.Join(dir, name); path.IsAbs(dir) && disk.Exists(file) {
			return file
		}
	}
	return ""
}

// resolve keeps a path as it is if part of it is unknown, since ".." could hide that part.
func resolve(dir, name string) string {
	switch {
	case strings.Contains(name, Unknown):
		return name
	case path.IsAbs(name):
		return path.Clean(name)
	case strings.Contains(dir, Unknown):
		return dir + "/" + name
	}
	return path.Join("/", dir, name)
}
