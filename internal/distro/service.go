package distro

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// ServiceSetting is a flag or a variable, and the file that sets it. Its Value
// may be a token.
type ServiceSetting struct {
	// Name has no dashes before it. A variable's is in the form of a flag's, less its prefix.
	Name, Value, File string
}

// Service is what the service manager hands to a program.
type Service struct {
	// CommandFile holds the command line. It is empty if there is no such service.
	CommandFile            string
	Environment, Arguments []ServiceSetting

	prefix string
}

// ReadService reads the files that install scripts and packages write for
// systemd and for OpenRC, and the further files of variables that OpenRC's
// script loads. It keeps the variables whose names start with prefix.
func ReadService(disk Disk, name, prefix string, variableFiles ...string) (Service, error) {
	files := append([]string{"/etc/init.d/" + name, "/etc/conf.d/" + name}, variableFiles...)
	units := []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/etc/systemd/system"}
	for _, dir := range units {
		files = append(files, path.Join(dir, name+".service"))
	}
	overrides, err := disk.Files("/etc/systemd/system/" + name + ".service.d")
	if err != nil {
		return Service{}, err
	}
	files = append(files, slices.DeleteFunc(overrides, func(file string) bool { return path.Ext(file) != ".conf" })...)
	files = append(files, "/etc/default/"+name, "/etc/sysconfig/"+name)
	for _, dir := range units {
		files = append(files, path.Join(dir, name+".env"), path.Join(dir, name+".service.env"))
	}

	found := Service{prefix: prefix}
	for _, file := range files {
		if info, err := disk.Stat(file); err != nil || !info.Mode().IsRegular() {
			continue // absent, or a masked unit
		}
		text, err := disk.Read(file)
		if err != nil {
			return Service{}, err
		}
		found.parse(file, text)
	}
	return found, nil
}

var continuation = regexp.MustCompile(`\\[ \t]*\r?\n`)

func (s *Service) parse(file, text string) {
	for line := range strings.Lines(continuation.ReplaceAllString(strings.TrimPrefix(text, "\ufeff"), " ")) {
		key, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		switch key = strings.TrimSpace(key); key {
		case "ExecStart":
			s.setArguments(file, words(value))
		case "command_args":
			s.setArguments(file, words(strings.Trim(value, "\"")))
		case "Environment":
			for _, assignment := range words(value) {
				key, value, _ := strings.Cut(assignment, "=")
				s.setVariable(file, key, value)
			}
		default:
			s.setVariable(file, key, strings.Join(words(value), " "))
		}
	}
}

func (s *Service) setVariable(file, key, value string) {
	name, ours := strings.CutPrefix(key, s.prefix)
	if !ours || value == "" {
		return
	}
	s.Environment = append(s.Environment, ServiceSetting{strings.ReplaceAll(strings.ToLower(name), "_", "-"), value, file})
}

// setArguments replaces the command line, as a later unit file does.
func (s *Service) setArguments(file string, args []string) {
	s.CommandFile, s.Arguments = file, nil
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		name, value, assigned := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !assigned {
			value = "true"
			if i+1 < len(args) && !strings.ContainsAny(args[i+1][:min(1, len(args[i+1]))], "->") {
				value = args[i+1]
			}
		}
		s.Arguments = append(s.Arguments, ServiceSetting{name, value, file})
	}
}

var word = regexp.MustCompile(`(?:[^\s'"]+|'[^']*'|"[^"]*")+`)

var quoted = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)

// words splits text at white space outside quotes, and removes the quotes.
func words(text string) []string {
	found := word.FindAllString(text, -1)
	for i := range found {
		found[i] = quoted.ReplaceAllString(found[i], "$1$2")
	}
	return found
}
