package trace

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// switcher is a wrapper that runs a command as another user. An option that is not
// listed may move a path, so a command line that has one is not followed.
type switcher struct {
	// switches take no value, and options take one.
	switches []string
	options  []string
	// rules is set if it drops variables. It has the file and the directory that may say otherwise.
	rules []string
}

var switchers = map[string]switcher{
	"sudo": {
		switches: []string{"-E", "--preserve-env", "-H", "--set-home", "-n", "--non-interactive", "-P", "--preserve-groups"},
		options:  []string{"-u", "--user", "-g", "--group"},
		rules:    []string{"/etc/sudoers", "/etc/sudoers.d"},
	},
	"doas": {
		switches: []string{"-n"},
		options:  []string{"-u"},
		rules:    []string{"/etc/doas.conf", "/etc/doas.d"},
	},
	"runuser": {
		switches: []string{"-m", "-p", "--preserve-environment"},
		options:  []string{"-u", "--user", "-g", "--group", "-G", "--supp-group"},
	},
	"setpriv": {
		switches: []string{"--clear-groups", "--init-groups", "--keep-groups", "--nnp", "--no-new-privs"},
		options:  []string{"--reuid", "--regid", "--groups", "--inh-caps", "--ambient-caps", "--bounding-set", "--pdeathsig"},
	},
}

// parse returns the options by name, and the words after them. These are none if an option is not listed.
func (s switcher) parse(args []Word) (given map[string]string, rest []Word) {
	given = map[string]string{}
	for len(args) > 0 && isFlag(args[0]) {
		name, value, hasValue := strings.Cut(args[0].Text, "=")
		args = args[1:]
		switch {
		case name == "--":
			return given, args
		case slices.Contains(s.switches, name):
		case !slices.Contains(s.options, name):
			return given, nil
		case !hasValue && len(args) > 0:
			value = args[0].Text
			args = args[1:]
		}
		given[name] = value
	}
	return given, args
}

// execAs follows one of the switchers.
func (w *way) execAs(p Process, isMain bool) {
	name := path.Base(p.Args[0].Text)
	wrapper := switchers[name]
	given, rest := wrapper.parse(p.Args[1:])
	user := given["-u"] + given["--user"] + given["--reuid"]
	startsShell := name == "runuser" && user == ""
	if len(rest) == 0 || startsShell {
		w.execFile(p, isMain)
		return
	}
	next := p.with(rest)
	_, keepsAll := given["-E"]
	kept, preserves := given["--preserve-env"]
	keepsAll = keepsAll || preserves && kept == ""
	mayKeep := false
	if wrapper.rules != nil && !keepsAll {
		mayKeep = w.dropVariables(next.Env, strings.Split(kept, ","), wrapper.rules)
	}
	for _, variable := range []string{"HOME", "LOGNAME", "USER"} {
		next.Env[variable] = Word{Text: Unknown, File: p.Args[0].File}
	}
	// sudo takes NAME=VALUE before the command, as env does.
	w.execEnv(next.with(slices.Concat(p.Args[:1], rest)), isMain)
	if w.start == nil {
		return
	}
	if mayKeep {
		w.result.doubt("the rules of " + name + " may keep or drop its variables")
	}
	if !slices.Contains([]string{"", "root", "0", "#0"}, user) {
		w.result.ChangesUser = true
	}
}

// dropVariables leaves only those that are kept, and those of the program that
// the rules may keep. It reports whether there are any of the latter.
func (w *way) dropVariables(env map[string]Word, kept, rules []string) (mayKeep bool) {
	prefix := strings.ToUpper(w.Name) + "_"
	hasRule := w.mentionsAny(rules, prefix, "!env_reset", "keepenv")
	maps.DeleteFunc(env, func(name string, _ Word) bool {
		if slices.Contains(kept, name) {
			return false
		}
		isInDoubt := hasRule && strings.HasPrefix(name, prefix)
		mayKeep = mayKeep || isInDoubt
		return !isInDoubt
	})
	return mayKeep
}

// mentionsAny reports whether one of words is in a file that is, or is in, one of places.
func (w *way) mentionsAny(places []string, words ...string) bool {
	for _, place := range places {
		files, _ := w.Disk.Files(place) // a file holds none
		for _, file := range append(files, place) {
			text, _ := w.Disk.Read(file)
			if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) }) {
				return true
			}
		}
	}
	return false
}
