package launch

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

func server() Node {
	return Node{Cluster: "prod", Role: identity.RoleServer, Distribution: identity.K3s, JoinURL: "https://lb:6443", ElectFounder: true}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		field  string
		change func(*Node)
	}{
		{"cluster", func(n *Node) { n.Cluster = "*" }},
		{"role", func(n *Node) { n.Role = identity.RoleEtcd }},
		{"format", func(n *Node) { n.Format = K3os }},
		{"format", func(n *Node) { n.Format, n.Distribution = Shell, identity.K3os }},
		{"join_url", func(n *Node) { n.JoinURL = "lb:6443" }},
		{"join_url", func(n *Node) { n.JoinURL = "https://node:sesame@lb" }},
		{"join_url", func(n *Node) { n.JoinURL = "https://lb:64430443" }},
		{"join_url", func(n *Node) { *n = Node{Cluster: "a", Role: identity.RoleAgent, Distribution: identity.K0s} }},
		{"elect_founder", func(n *Node) { n.JoinURL = "" }},
		{"elect_founder", func(n *Node) { n.Role = identity.RoleAgent }},
		{"elect_founder", func(n *Node) { n.Distribution = identity.K0s }},
		{"certificates", func(n *Node) { n.Certificates = []string{"../roots"} }},
		{"certificates", func(n *Node) { *n = Node{Cluster: "a", Role: identity.RoleEtcdClient, Distribution: identity.Etcd} }},
		{"config", func(n *Node) { n.Config = "- sesame" }},
		{"config", func(n *Node) { n.Config = "token: sesame" }},
		{"config", func(n *Node) { n.Config = "datastore-endpoint: mysql://k3s:sesame@tcp(db)/k3s" }},
		{"config", func(n *Node) { n.Config = "etcd-s3-session-token: sesame" }},
		{"config", func(n *Node) { n.Config = "cluster-init: true" }},
		{"config", func(n *Node) { n.Config, n.ElectFounder = "server: https://other:6443", false }},
		{"config", func(n *Node) { n.Config = "a: " + strings.Repeat("b", MaxUserData-100) }},
		{"config", func(n *Node) { n.Config, n.Autoscaling, n.UserDataVersion = "node-name: a", true, 2 }},
		{"health_port", func(n *Node) { n.HealthPort = 9479 }},
		{"health_port", func(n *Node) { n.HealthPort, n.UserDataVersion = 65536, 2 }},
		{"health_port", func(n *Node) {
			n.HealthPort, n.UserDataVersion, n.Role, n.ElectFounder = 9479, 2, identity.RoleAgent, false
		}},
		{"autoscaling", func(n *Node) { n.Autoscaling = true }},
		{"autoscaling", func(n *Node) { n.Autoscaling, n.UserDataVersion, n.Distribution = true, 2, identity.K3os }},
		{"install_args", func(n *Node) { n.InstallArgs = []string{"--autoscaling"} }},
		{"service", func(n *Node) { n.Service = "k3s; reboot" }},
		{"service", func(n *Node) { n.Service = "k3s\n" }},
		{"install_args", func(n *Node) { n.InstallArgs = []string{"--cluster=other"} }},
		{"install_args", func(n *Node) { n.InstallArgs = []string{"--dry-run"} }},
		{"install_args", func(n *Node) { n.InstallArgs = []string{"--root", "/mnt"} }},
		{"install_args", func(n *Node) { n.InstallArgs = []string{"--data-dir /data"} }},
		{"install_args", func(n *Node) { n.InstallArgs = []string{"a\nb"} }},
		{"user_data_version", func(n *Node) { n.UserDataVersion = LatestVersion + 1 }},
		{"name_prefix", func(n *Node) { n.NamePrefix = "a?" }},
		{"region", func(n *Node) { n.Region = "*" }},
		{"account_id", func(n *Node) { n.AccountID = "123" }},
		{"kms_key_id", func(n *Node) { n.KMSKeyID = "arn:aws:s3:::bucket" }},
		{"other_kms_key_ids", func(n *Node) { n.OtherKMSKeyIDs = []string{""} }},
		{"replica_regions", func(n *Node) { n.ReplicaRegions = []string{"*"} }},
	} {
		node := server()
		c.change(&node)
		_, err := node.UserData()
		if field, _ := errors.AsType[FieldError](err); field.Field != c.field || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%+.80v: got %v, want a refusal of %s that quotes no secret", node, err, c.field)
		}
	}
}

func TestWarnings(t *testing.T) {
	args := func(args ...string) func(*Node) { return func(n *Node) { n.InstallArgs = args } }
	for _, c := range []struct {
		want   string
		change func(*Node)
	}{
		{"", func(*Node) {}},
		{"use port 9345", func(n *Node) { n.Distribution = identity.RKE2 }},
		{"", func(n *Node) { n.Distribution, n.JoinURL = identity.RKE2, "https://lb:9345" }},
		{"set elect_founder", func(n *Node) { n.Config, n.ElectFounder = "cluster-init: true", false }},
		{"", func(n *Node) { n.Config, n.ElectFounder = "cluster-init: false", false }},
		{"", func(n *Node) {
			n.Config, n.ElectFounder, n.JoinURL = "cluster-init: true\nserver: https://a", false, ""
		}},
		{"Leave elect_founder out", func(n *Node) { n.Config, n.ElectFounder = "datastore-endpoint: https://etcd:2379", true }},
		{"", func(n *Node) { n.Config, n.ElectFounder = "datastore-endpoint: https://etcd:2379", false }},
		{"K3SPKI_SHARED_STORE=true", func(n *Node) { n.Store = "file:/srv/pki" }},
		{"", func(n *Node) { n.Store, n.ElectFounder = "file:/srv/pki", false }},
		{"", func(n *Node) { n.Store, n.InstallArgs = "file:/srv/pki", []string{"--shared-store"} }},
		{"", args("--data-dir", "/data", "--timeout=5m", "--calico", "--trust-os=false", "--owner", "--odd")},
		{`no flag "--token"`, args("--timeout", "5m", "--token=sesame")},
		{"install_args[1] is neither", args("--calico", "sesame")},
		{"install_args[0] is neither", args("-tsesame")},
		{`"--data-dir" has no value`, args("--data-dir")},
	} {
		node := server()
		c.change(&node)
		notices := node.Warnings()
		got := fmt.Sprint(notices)
		if err := node.Check(); err != nil || !strings.Contains(got, c.want) || (c.want == "") != (len(notices) == 0) || strings.Contains(got, "sesame") {
			t.Errorf("%+v: got %q, %v; want %q", node, got, err, c.want)
		}
	}
}

func TestKeysInThePolicy(t *testing.T) {
	for _, c := range []struct{ region, key, resource, alias string }{
		{"eu-west-1", "1234-abcd", "arn:aws:kms:eu-west-1:*:key/1234-abcd", ""},
		{"cn-north-1", "alias/a/b", "arn:aws-cn:kms:cn-north-1:*:key/*", "alias/a/b"},
		{"", AnyKey, "arn:*:kms:*:*:key/*", ""},
		{"", "arn:aws:kms:us-east-1:111122223333:key/mrk-1", "arn:aws:kms:us-east-1:111122223333:key/mrk-1", ""},
		{"", "arn:aws:kms:us-east-1:111122223333:alias/pki", "arn:aws:kms:us-east-1:111122223333:key/*", "alias/pki"},
	} {
		node := server()
		node.Region, node.KMSKeyID = c.region, c.key
		got := node.decrypt()
		alias := strings.Join(got.Condition["ForAnyValue:StringEquals"]["kms:ResourceAliases"], "")
		if err := node.Check(); err != nil || !slices.Equal(got.Resource, []string{c.resource}) || alias != c.alias {
			t.Errorf("%s: got %+v, %v", c.key, got, err)
		}
	}
}

// commands returns the shell commands in user data, having written its files.
func commands(t *testing.T, root, userData string) []string {
	t.Helper()
	if !strings.HasPrefix(userData, "#cloud-config\n") {
		return []string{userData}
	}
	var document struct {
		Bootcmd, Runcmd [][3]string
		Commands        []string                         `yaml:"run_cmd"`
		Files           []struct{ Path, Content string } `yaml:"write_files"`
	}
	if err := yaml.Unmarshal([]byte(userData), &document); err != nil {
		t.Fatalf("%v\n%s", err, userData)
	}
	for _, file := range document.Files {
		name := filepath.Join(root, file.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(file.Content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, command := range append(document.Bootcmd, document.Runcmd...) {
		document.Commands = append(document.Commands, command[2])
	}
	return document.Commands
}

// standIns returns a directory to serve as all of PATH. Its k3spki writes down its arguments.
func standIns(f testing.TB) string {
	dir := f.TempDir()
	for _, name := range []string{"sh", "mkdir", "cat", "chmod", "mv", "grep", "sed"} {
		tool, err := exec.LookPath(name)
		if err != nil || os.Symlink(tool, filepath.Join(dir, name)) != nil {
			f.Fatalf("linking %s: %v", name, err)
		}
	}
	for name, script := range map[string]string{"systemctl": "", "k3spki": `printf '%s\n' "$@" >"$K3SPKI_ROOT/args"`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			f.Fatal(err)
		}
	}
	return dir
}

// everyForm returns an agent for each format and version.
func everyForm() (nodes []Node) {
	for _, format := range Formats() {
		for version := 1; version <= LatestVersion; version++ {
			nodes = append(nodes, Node{Cluster: "prod", Role: identity.RoleAgent, Distribution: identity.K3s, Format: format, UserDataVersion: version})
		}
	}
	return nodes
}

// FuzzTextStaysText runs each form in a real shell.
func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{
		"", "a b", "it's", `'\''`, `"`, `\`, `\n %s %%`, "$HOME ${x:?} $(exit 3) `exit 4`", "; exit 5 #", "*", "~", "{{.Unit}}",
		"é\u0088\u2028\ufeff", "a\nEND\nexit 6", "a \r\n\tb\n\n", "a: [b", "---",
	} {
		f.Add(seed)
	}
	path := standIns(f)
	f.Fuzz(func(t *testing.T, text string) {
		for _, node := range everyForm() {
			format := node.Format
			if format == K3os {
				node.Distribution = identity.K3os
			}
			want := []string{"install", "--cluster=prod", "--role=agent"}
			if node.Config = "a: b\n#" + strings.ReplaceAll(text, "\n", "\n#"); node.Check() != nil {
				node.Config = "a: b"
			}
			if node.Store, node.InstallArgs = "file:"+text, []string{text}; node.Check() == nil {
				want = append(want, "--store=file:"+text, text)
			} else {
				node.Store, node.InstallArgs = "", nil
			}
			userData, err := node.UserData()
			if err != nil && len(text) > 100 {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			root := t.TempDir()
			for _, script := range commands(t, root, userData) {
				cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
				cmd.Dir, cmd.Env = root, []string{"PATH=" + path, "K3SPKI_ROOT=" + root}
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s\n%s", format, err, out, script)
				}
			}
			args, _ := os.ReadFile(filepath.Join(root, "args"))
			config, _ := os.ReadFile(filepath.Join(root, "etc/rancher/k3s/config.yaml.d/50-user-data.yaml"))
			if string(args) != strings.Join(want, "\n")+"\n" || string(config) != node.Config {
				t.Errorf("%s: install got %q, want %q; the drop-in is %q, want %q", format, args, want, config, node.Config)
			}
		}
	})
}

var update = flag.Bool("update", false, "rewrite testdata")

// New user data is a new launch template, which replaces every user's machines.
func TestUserDataChangesOnlyOnPurpose(t *testing.T) {
	for version, golden := range map[int]string{1: "testdata/server.yaml", 2: "testdata/server-2.yaml"} {
		node := server()
		node.UserDataVersion = version
		got, err := node.UserData()
		if err == nil && *update {
			err = os.WriteFile(golden, []byte(got), 0o644)
		}
		if want, _ := os.ReadFile(golden); err != nil || got != string(want) {
			t.Errorf("a released version must not change; for one that is not released, run the test with -update: %v\n%s", err, got)
		}
	}
}
