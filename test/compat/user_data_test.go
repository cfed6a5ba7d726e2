package compat

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
)

// The providers that user data and policies take settings from. No store is opened.
const launchProviders = `
provider "k3spki" {}
provider "k3spki" {
  alias       = "aws"
  region      = "eu-west-1"
  name_prefix = "team/pki"
  kms_key_id  = "alias/pki"
  assume_role { role_arn = "arn:aws:iam::111122223333:role/pki" }
}
provider "k3spki" {
  alias = "file"
  store = "file:/nonexistent/pki"
}`

// launchOptions has the arguments that each word in a case's name stands for.
var launchOptions = map[string]string{
	"join":        `join_url = "https://lb.example.com:6443"`,
	"elect":       `elect_founder = true`,
	"config":      `config = "node-label:\n- \"team=it's ours\"\n"`,
	"service":     `service = "custom"`,
	"args":        `install_args = ["--data-dir", "/data/it's here"]`,
	"certificate": `certificates = ["apiserver"]`,
	"pairs":       `certificates = ["apiserver", "peer"]`,
	"aws":         `provider = k3spki.aws`,
	"file":        `provider = k3spki.file`,
	"china":       `region = "cn-north-1"`,
	"account":     `account_id = "444455556666"`,
	"key":         `kms_key_id = "1234abcd-12ab-34cd-56ef-1234567890ab"`,
}

// shownInFull are the cases whose text is recorded, so that a change can be read. The others have digests.
var shownInFull = []string{
	"k3s server cloud-init join elect config service args",
	"rke2 agent shell join config",
	"k3os server k3os join elect config",
	"etcd etcd-client cloud-init pairs aws",
}

// launchCases returns names that consist of a distribution, a role, a format and options.
func launchCases() []string {
	var cases []string
	// add adds node with every subset of options.
	add := func(node string, options ...string) {
		names := []string{node}
		for _, option := range options {
			for _, name := range slices.Clone(names) {
				names = append(names, name+" "+option)
			}
		}
		cases = append(cases, names...)
	}
	addRancher := func(distribution, format string) {
		add(distribution+" server "+format, "join", "config", "service", "args")
		add(distribution+" server "+format+" join elect", "config", "service", "args")
		add(distribution+" agent "+format, "join", "config", "service", "args")
	}
	addRancher("k3os", "k3os")
	for _, format := range []string{"cloud-init", "shell"} {
		addRancher("k3s", format)
		addRancher("rke2", format)
		add("k0s server "+format, "join", "service", "args")
		add("k0s agent "+format+" join", "service", "args")
		add("etcd etcd "+format, "service", "args")
		add("etcd etcd-client "+format+" certificate", "service", "args")
		add("etcd etcd-client "+format+" pairs", "service", "args", "aws")
	}
	add("k3s server cloud-init join elect aws", "account", "key")
	add("k3s agent cloud-init china", "account", "key")
	add("k3s agent cloud-init file")
	return cases
}

// A changed byte of user data gives every user a new launch template, and so replaces their machines.
func TestReleasedUserDataAndPoliciesRemain(t *testing.T) {
	t.Parallel()
	cases := launchCases()
	config := []string{launchProviders}
	for i, name := range cases {
		words := strings.Fields(name)
		config = append(config, fmt.Sprintf("data \"k3spki_node\" \"n%d\" {\ncluster = \"prod\"\ndistribution = %q\nrole = %q\nformat = %q", i, words[0], words[1], words[2]))
		for _, option := range words[3:] {
			config = append(config, launchOptions[option])
		}
		config = append(config, "}")
	}
	w := recording.Workspace(t)
	w.Write(config...)
	w.Apply()

	state := w.State()
	seen := recording.Snapshot{}
	for i, name := range cases {
		node := state[fmt.Sprintf("data.k3spki_node.n%d", i)]
		userData := node.String("user_data")
		policy := node.String("iam_policy")
		seen["digests"] += fmt.Sprintf("%.8x %.8x %s\n", sha256.Sum256([]byte(userData)), sha256.Sum256([]byte(policy)), name)
		if slices.Contains(shownInFull, name) {
			seen[name] = userData + policy + "\n"
		}
	}
	recording.Keep(t, "user-data", seen, nil)
	recorded := recording.Load(t, "user-data", nil)
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		if recorded[name] != seen[name] {
			t.Errorf("%s: %s", name, firstDifference(recorded[name], seen[name]))
		}
	}
}

func firstDifference(recorded, seen string) string {
	was := strings.Split(recorded, "\n")
	is := strings.Split(seen, "\n")
	for i := range min(len(was), len(is)) {
		if was[i] != is[i] {
			return fmt.Sprintf("line %d was\n%s\nand is\n%s", i+1, was[i], is[i])
		}
	}
	return fmt.Sprintf("it had %d lines, and has %d", len(was), len(is))
}
