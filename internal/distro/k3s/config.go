package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Origin is a way of configuring k3s. A higher one beats a lower.
type Origin int

// The origins.
const (
	FromEnvironment Origin = iota + 1
	FromFile
	FromCommandLine
)

// Setting is one value that is configured somewhere. It may be a token, so log
// its File and never its Value.
type Setting struct {
	// Value has a list's items joined by commas.
	Value  string
	File   string
	Origin Origin
}

// Config is a node's configuration as k3s would resolve it.
type Config struct {
	Layout

	// settings has each flag's values, the winning one last.
	settings map[string][]Setting
}

// LoadConfig reads the service's environment and arguments, config.yaml and its
// drop-ins. The data directory is dataDir, or else the configured one.
func LoadConfig(disk distro.Disk, d identity.Distribution, server bool, dataDir string) (Config, error) {
	config := Config{Layout: NewLayout(d, dataDir), settings: map[string][]Setting{}}
	name := config.Service(server)
	service, err := distro.ReadService(disk, name, strings.ToUpper(config.Program())+"_", config.etc(name+".env"))
	if err != nil {
		return Config{}, err
	}
	for _, variable := range service.Environment {
		if variable.Name == "url" {
			variable.Name = "server"
		}
		config.add(variable.Name, Setting{variable.Value, variable.File, FromEnvironment})
	}
	for _, flag := range service.Arguments {
		if longName(flag.Name) == "config" {
			config.ConfigFile = flag.Value
		}
	}
	if file := config.Get("config-file"); file != "" {
		config.ConfigFile = file
	}
	if err := config.readFiles(disk); err != nil {
		return Config{}, err
	}
	for _, flag := range service.Arguments {
		config.add(longName(flag.Name), Setting{flag.Value, flag.File, FromCommandLine})
	}
	if configured := config.Get("data-dir"); dataDir == "" && configured != "" {
		config.DataDir = path.Clean(configured)
	}
	return config, nil
}

func longName(name string) string {
	return cmp.Or(map[string]string{"c": "config", "d": "data-dir", "i": "node-ip", "s": "server", "t": "token"}[name], name)
}

// Get returns the value of a flag, named without dashes, or "".
func (c Config) Get(name string) string {
	all := c.settings[name]
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1].Value
}

// Is reports whether a boolean flag is on.
func (c Config) Is(name string) bool {
	value := strings.ToLower(c.Get(name))
	return value == "true" || value == "yes" || value == "1"
}

// Ours returns the value that our drop-in gives a flag, or "".
func (c Config) Ours(name string) string {
	for _, setting := range c.settings[name] {
		if setting.File == c.DropIn() {
			return setting.Value
		}
	}
	return ""
}

// SetElsewhere returns the places other than our drop-in that set a flag, the
// winning one last.
func (c Config) SetElsewhere(name string) []Setting {
	var foreign []Setting
	for _, setting := range c.settings[name] {
		if setting.File != c.DropIn() {
			foreign = append(foreign, setting)
		}
	}
	return foreign
}

// CheckOverride fails if something would beat our drop-in's value for a flag.
func (c Config) CheckOverride(name, ours string) error {
	foreign := c.SetElsewhere(name)
	if len(foreign) == 0 {
		return nil
	}
	last := foreign[len(foreign)-1]
	later := last.Origin == FromFile && last.File != c.ConfigFile && last.File > c.DropIn()
	if last.Value == ours || !later && last.Origin != FromCommandLine {
		return nil
	}
	return fmt.Errorf("%s sets %s, which would override the one in %s; remove it there", last.File, name, c.DropIn())
}

func (c Config) add(name string, setting Setting) {
	c.settings[name] = append(c.settings[name], setting)
}

func (c Config) readFiles(disk distro.Disk) error {
	dropIns, err := disk.Files(c.ConfigFile + ".d")
	if err != nil {
		return err
	}
	lost := c.DropInCopy() != "" && !slices.Contains(dropIns, c.DropIn())
	if lost {
		dropIns = append(dropIns, c.DropIn())
		slices.Sort(dropIns)
	}
	for i, file := range append([]string{c.ConfigFile}, dropIns...) {
		if extension := strings.ToLower(path.Ext(file)); i > 0 && extension != ".yaml" && extension != ".yml" {
			continue
		}
		source := file
		if lost && file == c.DropIn() {
			source = c.DropInCopy()
		}
		text, readErr := disk.ReadIfPresent(source)
		parseErr := c.parse(file, text)
		switch {
		case file == c.DropIn() && !errors.Is(readErr, fs.ErrPermission):
			// If ours is damaged it counts as empty, and install writes it again.
		case readErr != nil:
			return readErr
		case parseErr != nil:
			return fmt.Errorf("%s: %w, so %s would not start either; correct the file", source, parseErr, c.Program())
		}
	}
	return nil
}

var yamlLine = regexp.MustCompile(`line \d+`)

func (c Config) parse(file, text string) error {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		// The parser's message can quote a token.
		return errors.New(strings.TrimSpace("it is not valid YAML " + yamlLine.FindString(err.Error())))
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return nil
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode {
		return errors.New("it is not a YAML map of flags")
	}
	for i := 0; i+1 < len(top.Content); i += 2 {
		name, appends := strings.CutSuffix(top.Content[i].Value, "+")
		value := flatten(top.Content[i+1])
		if earlier := c.Get(name); appends && earlier != "" {
			value = earlier + "," + value
		}
		c.add(longName(name), Setting{Value: value, File: file, Origin: FromFile})
	}
	return nil
}

func flatten(node *yaml.Node) string {
	if node.Alias != nil {
		node = node.Alias
	}
	switch {
	case node.Tag == "!!null":
		return ""
	case node.Kind != yaml.SequenceNode:
		return node.Value
	}
	items := make([]string, len(node.Content))
	for i, item := range node.Content {
		items[i] = item.Value
	}
	return strings.Join(items, ",")
}
