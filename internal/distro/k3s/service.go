package k3s

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

type namedSetting struct {
	Setting

	name string
}

// service is what the service manager hands to k3s.
type service struct {
	// prefix starts the names of k3s's variables.
	prefix                 string
	environment, arguments []namedSetting
}

// readService reads the files that the install scripts and packages of k3s and
// RKE2 write, for systemd and for OpenRC.
func readService(disk distro.Disk, layout Layout, server bool) (service, error) {
	name := layout.Service(server)
	files := []string{"/etc/init.d/" + name, "/etc/conf.d/" + name, layout.etc(name + ".env")}
	units := []string{"/lib/systemd/system", "/usr/lib/systemd/system", "/usr/local/lib/systemd/system", "/etc/systemd/system"}
	for _, dir := range units {
		files = append(files, path.Join(dir, name+".service"))
	}
	overrides, err := disk.Files("/etc/systemd/system/" + name + ".service.d")
	if err != nil {
		return service{}, err
	}
	files = append(files, slices.DeleteFunc(overrides, func(file string) bool { return path.Ext(file) != ".conf" })...)
	files = append(files, "/etc/default/"+name, "/etc/sysconfig/"+name)
	for _, dir := range units {
		files = append(files, path.Join(dir, name+".env"), path.Join(dir, name+".service.env"))
	}

	found := service{prefix: strings.ToUpper(layout.Program()) + "_"}
	for _, file := range files {
		if info, err := disk.Stat(file); err != nil || !info.Mode().IsRegular() {
			continue // absent, or a masked unit
		}
		text, err := disk.Read(file)
		if err != nil {
			return service{}, err
		}
		found.parse(file, text)
	}
	return found, nil
}

var continuation = regexp.MustCompile(`\\[ \t]*\r?\n`)

func (s *service) parse(file, text string) {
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

func (s *service) setVariable(file, key, value string) {
	name, ours := strings.CutPrefix(key, s.prefix)
	if !ours || value == "" {
		return
	}
	if name = strings.ReplaceAll(strings.ToLower(name), "_", "-"); name == "url" {
		name = "server"
	}
	s.environment = append(s.environment, namedSetting{Setting{value, file, FromEnvironment}, name})
}

// setArguments replaces the command line, as a later unit file does.
func (s *service) setArguments(file string, args []string) {
	s.arguments = nil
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
		s.arguments = append(s.arguments, namedSetting{Setting{value, file, FromCommandLine}, longName(name)})
	}
}

func longName(name string) string {
	return cmp.Or(map[string]string{"c": "config", "d": "data-dir", "i": "node-ip", "s": "server", "t": "token"}[name], name)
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
