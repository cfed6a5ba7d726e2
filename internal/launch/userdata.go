package launch

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// MaxUserData is EC2's limit, in bytes before base64.
const MaxUserData = 16384

func errTooLarge(size int) error {
	return fmt.Errorf("the user data would be %d bytes or more, and EC2 takes %d; move settings into the image", size, MaxUserData)
}

// k3osSetup is on the one file system that k3os keeps.
const k3osSetup = "/var/lib/k3spki/setup"

// UserData returns the user data, which holds no secret.
func (n Node) UserData() (string, error) {
	if err := n.Check(); err != nil {
		return "", err
	}
	text, err := n.render()
	if err == nil && len(text) > MaxUserData {
		field := "install_args"
		if len(n.Config) > len(strings.Join(n.InstallArgs, " ")) {
			field = "config"
		}
		return "", FieldError{Field: field, Err: errTooLarge(len(text))}
	}
	return text, err
}

func (n Node) render() (string, error) {
	var failure error
	scripts := n.scripts()
	script := func(name string) string {
		var text strings.Builder
		if err := scripts.ExecuteTemplate(&text, name, n.view()); err != nil {
			failure = err
		}
		return text.String()
	}
	var document any
	switch n.format() {
	case Shell:
		return script("prepare") + "\n" + script("start"), failure
	case K3os:
		document = n.k3osConfig(script("prepare"), script("start"))
	case CloudInit:
		document = map[string]any{
			// bootcmd runs before any ordinary service, so also before one that the image has enabled.
			"bootcmd": [][]any{{"sh", "-c", block(script("prepare"))}},
			"runcmd":  [][]any{{"sh", "-c", block(script("preamble") + script("start"))}},
			// As the last part of a multi-part document, add to the other parts' commands.
			"merge_how": "list(append)+dict(no_replace,recurse_list)+str()",
		}
	}
	text := bytes.NewBufferString("#cloud-config\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return "", err
	}
	return text.String(), failure
}

func (n Node) k3osConfig(prepare, start string) map[string]any {
	document := map[string]any{
		"write_files": []map[string]any{{"path": k3osSetup, "permissions": "0700", "content": block(prepare)}},
		"run_cmd":     []any{`sh "${K3SPKI_ROOT:-}` + k3osSetup + `"`, block(start)},
	}
	if n.Role == identity.RoleAgent {
		document["k3os"] = map[string]any{"k3s_args": []string{"agent"}}
	}
	return document
}

// block is a script in YAML. Only plain text is left readable, as parsers
// disagree on what else ends a line.
func block(text string) *yaml.Node {
	style := yaml.LiteralStyle
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }) {
		style = yaml.DoubleQuotedStyle
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: style, Value: text}
}

// view is what the scripts are made from. Of its text, only Install and Config
// come from users unchecked. Install is one line of quoted words, and Config passes through quote.
type view struct {
	Node

	Install string
	// Timeout is install's default, if it is not the program's own.
	Timeout string
	// Record is the file in /var/lib/k3spki that an install leaves.
	Record string
	// Unit waits for install, and Other must never start. Either may be empty.
	Unit, Other string
	ConfigFile  string
	// NodeNameFile is what install writes if it names the node after its instance.
	NodeNameFile string
	// Unprivileged is set if Unit does not run as root.
	Unprivileged bool
	OnK3os       bool
}

func (n Node) view() view {
	spec := n.spec()
	v := view{
		Node:         n,
		Install:      n.installCommand(),
		Record:       "node.json",
		Unit:         cmp.Or(n.Service, spec.Services[n.Role]),
		ConfigFile:   spec.Launch.ConfigFile,
		NodeNameFile: spec.Launch.NodeNameFile,
		Unprivileged: spec.Launch.Unprivileged,
		OnK3os:       n.format() == K3os,
	}
	if n.JoinURL != "" && !v.OnK3os {
		// The first nodes wait for a founder, and perhaps for its successor.
		v.Timeout = "20m"
	}
	if n.Role.OfEtcd() {
		v.Record = "etcd.json"
	}
	for role, service := range spec.Services {
		// A role without a service of its own, such as etcd-client, excludes no other.
		if spec.Services[n.Role] != "" && role != n.Role && service != v.Unit {
			v.Other = service
		}
	}
	return v
}

func (n Node) installCommand() string {
	words := []string{"k3spki", "install"}
	add := func(flag, value, unless string) {
		if value != "" && value != unless {
			words = append(words, "--"+flag+"="+value)
		}
	}
	add("cluster", n.Cluster, "")
	add("role", string(n.Role), "")
	add("store", n.storeFlag(), "secretsmanager")
	add("name-prefix", n.NamePrefix, store.DefaultPrefix)
	add("region", n.Region, "")
	add("join", n.JoinURL, "")
	for _, name := range n.Certificates {
		add("certificate", name, "")
	}
	if n.ElectFounder {
		words = append(words, "--elect-founder")
	}
	words = append(words, n.InstallArgs...)
	for i, word := range words {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

// InstallLine is the command as version 1 has it.
func (v view) InstallLine() string {
	line := v.Install + "\n"
	if v.Reports() {
		// A variable, because the first release refuses a flag that it does not know.
		line = `K3SPKI_REPORT="${K3SPKI_REPORT:-true}" ` + line
	}
	if v.Timeout != "" {
		line = `K3SPKI_TIMEOUT="${K3SPKI_TIMEOUT:-` + v.Timeout + `}" ` + line
	}
	return line
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// quote makes text one word of the shell.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
