package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// A vaultStore is a mount of a real Vault, behind a proxy.
type vaultStore struct {
	*vault.KV

	proxy *vault.Proxy
	// env leads to the mount through the proxy.
	env []string
}

// onVault returns a stack whose token has the generated policy for apply and purge.
func onVault(t *testing.T, cli tf.CLI) *stack {
	kv := vault.Shared(t).NewKV(t)
	proxy := kv.NewProxy(t)
	operator := launch.Operator{Cluster: "prod", Access: launch.Apply, Purge: true}
	token := kv.Token(t, pkitest.Must(operator.VaultPolicy("vault:"+kv.Mount)))
	env := []string{"K3SPKI_STORE=vault:" + kv.Mount, "VAULT_ADDR=" + proxy.URL, "VAULT_TOKEN=" + token}
	return &stack{Workspace: tf.New(t, cli, env...), t: t, kv: &vaultStore{KV: kv, proxy: proxy, env: env}}
}

// eachStoreAndVault adds one CLI on Vault to eachStore.
func eachStoreAndVault(t *testing.T, test func(*testing.T, *stack)) {
	eachStore(t, test)
	t.Run("vault", func(t *testing.T) {
		t.Parallel()
		test(t, onVault(t, tf.Tofu))
	})
}

// under returns the same workspace with a token that has only the given policy.
func (s *stack) under(policy string) *stack {
	workspace := *s.Workspace
	workspace.Env = slices.Concat(s.Env, []string{"VAULT_TOKEN=" + s.kv.Token(s.t, policy)})
	other := *s
	other.Workspace = &workspace
	return &other
}

func (s *stack) tryK3spki(args ...string) rig.Result {
	return rig.Run(s.t, rig.Command{Path: rig.Build(s.t, rig.K3spki), Args: append(args, "--cluster", "prod"), Env: s.Env})
}

// writeOf picks the writes of one of the cluster's secrets.
func (v *vaultStore) writeOf(name string) vault.Call {
	return vault.Call{Method: http.MethodPost, Path: v.Path("data", secretID(name))}
}

// readableUnder returns those of the cluster's secrets that Vault gives to a token with the policy.
func (s *stack) readableUnder(policy string) string {
	token := s.kv.Token(s.t, policy)
	var readable []string
	for _, name := range secretNames {
		request := pkitest.Must(http.NewRequest(http.MethodGet, s.kv.URL+"/v1/"+s.kv.Path("data", secretID(name)), nil))
		request.Header.Set("X-Vault-Token", token)
		response, err := http.DefaultClient.Do(request)
		must(s.t, err)
		must(s.t, response.Body.Close())
		if response.StatusCode == http.StatusOK {
			readable = append(readable, name)
		}
	}
	return strings.Join(readable, " ")
}

func TestAKillAtAnyWriteToVault(t *testing.T) {
	t.Parallel()
	killAtEachWrite(t, onVault(t, tf.Tofu), createFirst)
}

func TestRacingAppliesOnVault(t *testing.T) {
	t.Parallel()
	raceApplies(t, onVault(t, tf.Terraform), destroyFirst)
}

const vaultPolicies = `
data "k3spki_policy" "this" {
  for_each = toset(["plan", "apply"])
  cluster  = "prod"
  access   = each.key
}
data "k3spki_node" "this" {
  for_each = toset(["server", "agent"])
  cluster  = "prod"
  role     = each.key
  vault {
    address    = "https://vault.example.com"
    token_file = "/run/token"
  }
}
data "k3spki_policy" "signing" {
  cluster           = "prod"
  access            = "apply"
  issuer_kms_key_id = "alias/issuing"
}
output "policies" {
  value = { for name, source in merge(data.k3spki_policy.this, data.k3spki_node.this) : name => source.vault_policy if source.iam_policy == null }
}
`

func TestVaultEnforcesThePolicies(t *testing.T) {
	t.Parallel()
	s := onVault(t, tf.Tofu)
	s.apply(vaultPolicies)
	equal(t, "calls to render the policies", len(s.kv.proxy.Calls()), 0)
	signing := s.State()["data.k3spki_policy.signing"].String("iam_policy")
	tf.Says(t, signing, "kms:Sign")
	lacks(t, signing, "secretsmanager")
	policies := s.Outputs()
	as := func(role string) *stack { return s.under(policies.String("policies", role)) }
	planner := as("plan")
	applier := as("apply")

	config := func(n int, team string) string {
		provider := fmt.Sprintf("provider \"k3spki\" {\nplan_reads_keys = false\ntags = { team = %q }\n}\n", team)
		return provider + four(noKeys, generation(n))
	}
	s.Write(config(1, "a"), leafBlock(noKeys))
	applier.Apply(planner.Plan().File)
	s.Write(config(1, "b"), leafBlock(noKeys))
	planner.Fails("apply -auto-approve", "needs a policy")
	applier.Apply()
	equal(t, "the certificate's tag", s.kv.Metadata(secretID("certificates/app")).Tags["team"], "b")
	planner.Settled()

	// Removed and made again, a secret has its old number and another value.
	unchanged := s.snapshot()
	s.remove("ca")
	s.overwrite("ca", "{}")
	equal(t, "the version's number", s.versions("ca"), 1)
	plan := planner.Plan()
	equal(t, "the plan for the CAs", plan.Changes[ca].Does(), "update")
	applier.Apply(plan.File)
	unchanged()

	s.Write(config(2, "b"))
	applier.Apply(planner.Plan().File)
	s.agrees(2)
	before := len(s.kv.proxy.Calls())
	planner.Settled()
	if calls := s.kv.proxy.Calls()[before:]; len(calls) > 8 {
		t.Errorf("a quiet plan made %d calls: %v", len(calls), calls)
	}

	for role, want := range map[string]string{"plan": "trust", "agent": "trust agent-token", "server": "ca service-keys server-token agent-token"} {
		equal(t, "what "+role+" can read", s.readableUnder(policies.String("policies", role)), want)
	}
	for _, role := range []string{"server", "agent"} {
		install := as(role).tryK3spki("install", "--role", role, "--root", t.TempDir())
		equal(t, "the exit status of install", install.Code, 0)
		tf.Says(t, install.Stderr, "names no login")
	}
	tf.Says(t, applier.tryK3spki("purge", "--yes").Stderr, "needs a policy")

	// Nothing is left once the commands that purge prints have run.
	for line := range strings.Lines(s.k3spki("purge", "--yes")) {
		if command, found := strings.CutPrefix(line, "  vault "); found {
			s.kv.Destroy(strings.Fields(command)[4])
		}
	}
	if s.kv.Try(http.MethodGet, s.kv.Mount+"/metadata?list=true", nil, nil) == nil {
		t.Error("a secret is left")
	}
}

func TestMovingToVaultAndBack(t *testing.T) {
	t.Parallel()
	s := onVault(t, tf.Tofu)
	config := four()
	moveTo := func(store string) {
		t.Helper()
		from := s.State()[ca].String("stored", "location")
		s.refuses(fmt.Sprintf(`provider "k3spki" { store = %q }`, store)+"\n"+config, "The store has changed", fmt.Sprintf("move_from = %q", from))
		lacks(t, s.apply(fmt.Sprintf("provider \"k3spki\" {\nstore = %q\nmove_from = %q\n}", store, from), config), "marked founded")
	}
	first := &stack{t: t, dir: t.TempDir()}
	last := &stack{t: t, dir: t.TempDir()}
	s.apply(fmt.Sprintf(`provider "k3spki" { store = "file:%s" }`, first.dir), config)
	s.k3spki("founder", "mark", "--store", "file:"+first.dir)

	moveTo("vault:" + s.kv.Mount)
	equal(t, "the secret's address", s.State()[ca].String("secret_arn"), s.kv.Mount+"/"+secretID("ca"))
	moveTo("file:" + last.dir)
	for _, name := range append([]string{"founder"}, secretNames...) {
		equal(t, name+" has moved unchanged", s.secret(name) == first.secret(name) && last.secret(name) == first.secret(name), true)
	}
}

// With no state, only the store's word keeps a plan from making a second identity.
func TestAVaultThatCannotAnswerIsNotEmpty(t *testing.T) {
	t.Parallel()
	s := onVault(t, tf.Tofu)
	s.apply(block(server))
	s.loseState()
	for phrase, rule := range map[string]vault.Rule{
		"Vault is sealed":    {Status: http.StatusServiceUnavailable, Body: `{"errors":["Vault is sealed"]}`},
		"just been unsealed": {Status: http.StatusNotFound, Body: `{"errors":["no handler for route"]}`},
	} {
		fault := s.kv.proxy.Inject(rule)
		s.Fails("plan", phrase)
		fault.Remove()
	}
	s.under(`path "`+s.kv.Mount+`/data/other" { capabilities = ["read"] }`).Fails("plan", "needs a policy")
	s.kv.Call(t, http.MethodDelete, s.kv.Path("data", secretID("server-token")), nil, nil)
	s.Fails("apply -auto-approve", "Vault has hidden version 1", "purge --undo")
	equal(t, "versions", s.versions("server-token"), 1)

	old := vault.Name("old")
	s.kv.Call(t, http.MethodPost, "sys/mounts/"+old, vault.Fields{"type": "kv"}, nil)
	s.under(`path "`+old+`/*" { capabilities = ["create", "read", "update"] }`).
		refuses(`provider "k3spki" { store = "vault:`+old+`" }`+"\n"+block(server), "KV version 1")
}
