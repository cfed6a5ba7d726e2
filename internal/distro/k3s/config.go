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

// Origin is a way of configuring k3s. A higher one beats a lower, as k3s turns
// its files into flags and puts those before the command line's own. See Parse in
// k3s-io/k3s, pkg/configfilearg/parser.go.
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
	// Computed is set, and Value empty, if a script works the value out at each start.
	Computed bool
}

// Config is a node's configuration as k3s would resolve it.
type Config struct {
	Layout

	// Command is how the node's service runs.
	Command distro.Command

	// settings has each flag's values, the winning one last.
	settings map[string][]Setting
}

// LoadConfig joins a service's variables and flags with config.yaml and its
// drop-ins. The data directory is dataDir, or else the configured one. With a
// distro.UnknownFlagsError it also returns what is known.
func LoadConfig(disk distro.Disk, d identity.Distribution, command distro.Command, dataDir string) (Config, error) {
	config := Config{Layout: NewLayout(d, dataDir), Command: command, settings: map[string][]Setting{}}
	config.addEnvironment()
	file := config.configFileSetting()
	config.ConfigFile = cmp.Or(command.Path(file.Value), config.ConfigFile)
	if err := config.readFiles(disk); err != nil {
		return Config{}, err
	}
	for _, flag := range command.Flags {
		config.add(longName(flag.Name), Setting{Value: flag.Value, File: flag.File, Origin: FromCommandLine, Computed: flag.Computed})
	}
	if dataDir == "" {
		config.DataDir = cmp.Or(command.Path(config.likeliestDataDir()), config.DataDir)
	}
	if config.HasRun(disk) {
		// What has run here shows that these are the node's paths.
		return config, nil
	}
	return config, config.checkPaths(dataDir != "")
}

// HasRun reports whether the node has started here in its service's role.
func (c Config) HasRun(disk distro.Disk) bool {
	if c.Command.Role == identity.RoleAgent {
		return c.AgentHasJoined(disk)
	}
	return c.ServerHasRun(disk)
}

func (c Config) variable(suffix string) string { return strings.ToUpper(c.Program()) + "_" + suffix }

func (c Config) addEnvironment() {
	for _, variable := range c.Command.Environment {
		name, isOurs := strings.CutPrefix(variable.Name, c.variable(""))
		isEmpty := variable.Value == "" && !variable.Computed
		if !isOurs || isEmpty {
			continue
		}
		name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
		if name == "url" {
			name = "server"
		}
		c.add(name, Setting{Value: variable.Value, File: variable.File, Origin: FromEnvironment, Computed: variable.Computed})
	}
}

// configFileSetting returns what names the main file. Here alone the variable beats
// the flag, and the first flag the others. See findConfigFileFlag in k3s-io/k3s,
// pkg/configfilearg/parser.go.
func (c Config) configFileSetting() distro.Setting {
	variable := c.Command.Variable(c.variable("CONFIG_FILE"))
	if variable.Value != "" || variable.Computed {
		return variable
	}
	for _, flag := range c.Command.Flags {
		if longName(flag.Name) == "config" {
			return flag
		}
	}
	return distro.Setting{}
}

// likeliestDataDir passes over a value that is computed.
func (c Config) likeliestDataDir() string {
	for _, setting := range slices.Backward(c.settings["data-dir"]) {
		if !setting.Computed {
			return setting.Value
		}
	}
	return ""
}

// checkPaths fails if the service may use other files than this Config names.
func (c Config) checkPaths(dataDirGiven bool) error {
	unknown := distro.UnknownFlagsError{Command: c.Command, WayOut: "give its data directory with --data-dir"}
	mayUseHome := c.Is("rootless") || c.Command.ChangesUser
	switch {
	case c.configFileSetting().Computed:
		unknown.Reason = "its configuration file is only named when it starts"
		unknown.WayOut = "set " + c.variable("CONFIG_FILE") + " among its variables"
	case c.Command.Covers(c.DropIn()):
		unknown.Reason = "it mounts another directory over its configuration"
		unknown.WayOut = "make that mount on the host, and not in the unit"
	case dataDirGiven:
		return nil
	case c.Command.Doubt != "":
		unknown.Reason = c.Command.Doubt
	case c.IsComputed("data-dir"):
		unknown.Reason = "its data directory is only worked out when it starts"
	case mayUseHome && c.Get("data-dir") == "":
		unknown.Reason = "it does not run as root, so its data directory may be under a user's home"
	case c.Command.Covers(Spec(c.Distribution).TLSPath(c.DataDir, "")):
		unknown.Reason = "it mounts another directory over its data directory"
	default:
		return nil
	}
	return unknown
}

var shortNames = map[string]string{"c": "config", "d": "data-dir", "i": "node-ip", "s": "server", "t": "token"}

func longName(name string) string { return cmp.Or(shortNames[name], name) }

// flagOfKey returns the flag that a key of a configuration file sets, and whether
// it adds to that flag's list. k3s puts dashes before a key and passes it on as
// a flag, so a short name counts, and a flag's name ends at "=". See readConfigFile in
// k3s-io/k3s, pkg/configfilearg/parser.go.
func flagOfKey(key string) (name string, appends bool) {
	name, appends = strings.CutSuffix(key, "+")
	name, _, _ = strings.Cut(name, "=")
	return longName(strings.TrimLeft(name, "-")), appends
}

func (c Config) winner(name string) Setting {
	all := c.settings[name]
	if len(all) == 0 {
		return Setting{}
	}
	return all[len(all)-1]
}

// Get returns the value of a flag, named without dashes, or "".
func (c Config) Get(name string) string { return c.winner(name).Value }

// IsComputed reports whether a flag's value is only worked out when the service starts.
func (c Config) IsComputed(name string) bool { return c.winner(name).Computed }

// Is reports whether a boolean flag is on.
func (c Config) Is(name string) bool { return isOn(c.Get(name)) }

func isOn(value string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(value))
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
	var elsewhere []Setting
	for _, setting := range c.settings[name] {
		if setting.File != c.DropIn() {
			elsewhere = append(elsewhere, setting)
		}
	}
	return elsewhere
}

// CheckOverride fails if something would beat our drop-in's value for a flag.
func (c Config) CheckOverride(name, ours string) error {
	elsewhere := c.SetElsewhere(name)
	if len(elsewhere) == 0 {
		return nil
	}
	last := elsewhere[len(elsewhere)-1]
	isLaterDropIn := last.Origin == FromFile && last.File != c.ConfigFile && last.File > c.DropIn()
	beatsOurs := isLaterDropIn || last.Origin == FromCommandLine
	if last.Value == ours || !beatsOurs {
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
	dropIns = slices.DeleteFunc(dropIns, func(file string) bool { return !isYAML(file) })
	oursIsLost := c.DropInCopy() != "" && !slices.Contains(dropIns, c.DropIn())
	if oursIsLost {
		dropIns = append(dropIns, c.DropIn())
		slices.Sort(dropIns)
	}
	for _, file := range append([]string{c.ConfigFile}, dropIns...) {
		source := file
		if oursIsLost && file == c.DropIn() {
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

func isYAML(file string) bool {
	extension := strings.ToLower(path.Ext(file))
	return extension == ".yaml" || extension == ".yml"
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
		name, appends := flagOfKey(flatten(top.Content[i]))
		value := flatten(top.Content[i+1])
		if earlier := c.Get(name); appends && earlier != "" {
			value = earlier + "," + value
		}
		c.add(name, Setting{Value: value, File: file, Origin: FromFile})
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
