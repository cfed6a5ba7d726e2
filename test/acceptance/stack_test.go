// Package acceptance runs the provider under the real OpenTofu and Terraform.
package acceptance

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

func TestMain(m *testing.M) {
	// Many of these tests sleep while the provider doubts a store that seems behind.
	_ = flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0)))
	defer vault.Stop()
	moto.Main(m)
}

// The addresses of the resources that block and four declare.
const (
	ca     = "k3spki_cluster_ca.this"
	keys   = "k3spki_service_keys.this"
	server = "k3spki_server_token.this"
	agent  = "k3spki_agent_token.this"
)

var secretNames = []string{"roots", "ca", "trust", "service-keys", "server-token", "agent-token"}

// block declares a resource of cluster prod, unless arguments name another.
func block(address string, arguments ...string) string {
	kind, name, _ := strings.Cut(address, ".")
	if !slices.ContainsFunc(arguments, func(a string) bool { return strings.HasPrefix(a, "cluster =") }) {
		arguments = append([]string{`cluster = "prod"`}, arguments...)
	}
	return fmt.Sprintf("resource %q %q {\n%s\n}\n", kind, name, strings.Join(arguments, "\n"))
}

const (
	cheapKeys = `algorithm = "ecdsa-p256"`
	pinned    = "ca_hash = " + ca + ".ca_hash"
	noKeys    = "keep_keys_in_state = false"
)

// four declares a whole identity, and gives arguments to each resource.
func four(arguments ...string) string {
	with := func(more string) []string { return append(slices.Clone(arguments), more) }
	return block(ca, arguments...) + block(keys, with(cheapKeys)...) + block(server, with(pinned)...) + block(agent, with(pinned)...)
}

func generation(n int) string { return fmt.Sprintf("generation = %d", n) }

// An order is the lifecycle block that decides which half of a replacement comes first.
type order struct{ name, lifecycle, actions string }

var (
	destroyFirst = order{"destroy-first", "", "delete,create"}
	createFirst  = order{"create-first", "lifecycle { create_before_destroy = true }", "create,delete"}
)

// A stack is a workspace and its store, which is the one of dir, aws and kv that is set.
type stack struct {
	*tf.Workspace

	t   *testing.T
	dir string
	aws *moto.Proxy
	kv  *vaultStore
}

func onDirectory(t *testing.T, cli tf.CLI) *stack {
	dir := t.TempDir()
	return &stack{Workspace: tf.New(t, cli, "K3SPKI_STORE=file:"+dir), t: t, dir: dir}
}

func onMoto(t *testing.T, cli tf.CLI) *stack {
	aws := moto.New(t)
	return &stack{Workspace: tf.New(t, cli, aws.Env()...), t: t, aws: aws}
}

// another returns an empty workspace on the same store.
func (s *stack) another() *stack {
	other := *s
	switch {
	case s.aws != nil:
		other.Workspace = tf.New(s.t, s.CLI, s.aws.Env()...)
	case s.kv != nil:
		other.Workspace = tf.New(s.t, s.CLI, s.kv.env...)
	default:
		other.Workspace = tf.New(s.t, s.CLI, "K3SPKI_STORE=file:"+s.dir)
	}
	return &other
}

// eachCLI runs test on a new stack for each CLI.
func eachCLI(t *testing.T, on func(*testing.T, tf.CLI) *stack, test func(*testing.T, *stack)) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) { test(t, on(t, cli)) })
}

func eachStore(t *testing.T, test func(*testing.T, *stack)) {
	t.Parallel()
	t.Run("directory", func(t *testing.T) { eachCLI(t, onDirectory, test) })
	t.Run("moto", func(t *testing.T) { eachCLI(t, onMoto, test) })
}

func eachOrder(t *testing.T, on func(*testing.T, tf.CLI) *stack, test func(*testing.T, *stack, order)) {
	t.Parallel()
	for _, o := range []order{destroyFirst, createFirst} {
		t.Run(o.name, func(t *testing.T) { eachCLI(t, on, func(t *testing.T, s *stack) { test(t, s, o) }) })
	}
}

// apply writes a configuration and applies it.
func (s *stack) apply(config ...string) string {
	s.t.Helper()
	s.Write(config...)
	return s.Apply()
}

// refuses expects the plan of config to fail with each of want.
func (s *stack) refuses(config string, want ...string) {
	s.t.Helper()
	s.Write(config)
	s.Fails("plan", want...)
}

// refusesEach plans config, and expects for each address an error that holds its phrase.
func (s *stack) refusesEach(config string, want map[string]string) {
	s.t.Helper()
	s.Write(config)
	output := s.Fails("plan -json")
	got := map[string]string{}
	for line := range strings.Lines(output) {
		var event struct {
			Diagnostic struct{ Severity, Address, Summary, Detail string }
		}
		if json.Unmarshal([]byte(line), &event) == nil && event.Diagnostic.Severity == "error" {
			got[event.Diagnostic.Address] += event.Diagnostic.Summary + ": " + event.Diagnostic.Detail
		}
	}
	for address, phrase := range want {
		if !strings.Contains(got[address], phrase) {
			s.t.Errorf("%s: got the error %q, want one with %q", address, got[address], phrase)
		}
	}
	if len(got) != len(want) {
		s.t.Errorf("got errors %q, want %d", got, len(want))
	}
}

// plans makes a plan, which must do exactly the given actions by address.
func (s *stack) plans(want map[string]string, args ...string) tf.Plan {
	s.t.Helper()
	plan := s.Plan(args...)
	got := map[string]string{}
	for address, change := range plan.Changes {
		got[address] = change.Does()
	}
	if !maps.Equal(got, want) {
		s.t.Fatalf("planned %v, want %v:\n%s", got, want, plan.Text)
	}
	return plan
}

func allFour(actions string) map[string]string {
	return map[string]string{ca: actions, keys: actions, server: actions, agent: actions}
}

func (s *stack) loseState() {
	s.t.Helper()
	must(s.t, os.Remove(filepath.Join(s.Dir, tf.StateFile)))
}

func (s *stack) k3spki(args ...string) string {
	s.t.Helper()
	return rig.MustRun(s.t, rig.Command{Path: rig.Build(s.t, rig.K3spki), Args: append(args, "--cluster", "prod"), Env: s.Env})
}

func secretID(name string) string { return "k3spki/prod/" + name }

func (s *stack) secretFile(name string) string { return filepath.Join(s.dir, secretID(name)+".json") }

// secret returns the current value of one of the cluster's secrets.
func (s *stack) secret(name string) string {
	s.t.Helper()
	if s.aws != nil {
		return s.aws.Value(secretID(name))
	}
	if s.kv != nil {
		return s.kv.Value(secretID(name))
	}
	data, err := os.ReadFile(s.secretFile(name))
	must(s.t, err)
	return string(data)
}

// versions returns how often a secret was written, which a directory does not tell.
func (s *stack) versions(name string) int {
	s.t.Helper()
	if s.kv != nil {
		return s.kv.Versions(secretID(name))
	}
	return s.aws.Versions(secretID(name))
}

func (s *stack) record(name string) tf.Values {
	s.t.Helper()
	var record tf.Values
	must(s.t, json.Unmarshal([]byte(s.secret(name)), &record))
	return record
}

func (s *stack) overwrite(name, value string) {
	s.t.Helper()
	if s.aws != nil {
		s.aws.Edit(secretID(name), value)
		return
	}
	if s.kv != nil {
		s.kv.Edit(secretID(name), value)
		return
	}
	must(s.t, os.WriteFile(s.secretFile(name), []byte(value), 0o600))
}

func (s *stack) remove(names ...string) {
	s.t.Helper()
	for _, name := range names {
		switch {
		case s.aws != nil:
			s.aws.Destroy(secretID(name))
		case s.kv != nil:
			s.kv.Destroy(secretID(name))
		default:
			must(s.t, os.Remove(s.secretFile(name)))
		}
	}
}

// snapshot returns a check that the named secrets, or else all six, are as they are now.
func (s *stack) snapshot(names ...string) (unchanged func()) {
	s.t.Helper()
	if names == nil {
		names = secretNames
	}
	values := map[string]string{}
	for _, name := range names {
		values[name] = s.secret(name)
	}
	return func() {
		s.t.Helper()
		for name, value := range values {
			if s.secret(name) != value {
				s.t.Fatalf("secret %s has changed", name)
			}
		}
	}
}

// agrees checks that the state holds the four resources and nothing deposed, and
// that they and the store are at generation n after exactly n-1 changes.
func (s *stack) agrees(n int) {
	s.t.Helper()
	state := s.State()
	for address := range state {
		if strings.HasSuffix(address, "(deposed)") {
			s.t.Errorf("the state holds %s", address)
		}
	}
	for _, name := range secretNames {
		record := s.record(name)
		equal(s.t, name+"'s generation and serial", record.String("generation")+" "+record.String("serial"), fmt.Sprint(n, n))
	}
	for address, name := range map[string]string{ca: "roots", keys: "service-keys", server: "server-token", agent: "agent-token"} {
		equal(s.t, address+"'s checksum", state[address].String("stored", "checksum"), s.record(name).String("checksum"))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func lacks(t *testing.T, output, phrase string) {
	t.Helper()
	if strings.Contains(output, phrase) {
		t.Errorf("the output holds %q:\n%s", phrase, output)
	}
}
