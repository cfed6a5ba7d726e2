package acceptance

import (
	"archive/zip"
	"encoding/base64"
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const marker = "marker-5f1c9e7d3b"

// keyBytes matches a part of a key, in PEM or in JSON, that differs from key to key.
var keyBytes = regexp.MustCompile(`PRIVATE KEY-----(?:\n|\\n)[A-Za-z0-9+/]{48}([A-Za-z0-9+/]{16})`)

// A watch gathers what a run shows, and the secrets that must not be in it.
type watch struct {
	*stack

	shown   map[string]string
	secrets []string
}

func newWatch(s *stack, c company) *watch {
	c.save(s)
	s.WriteFile("variables.tf", "variable \"token\" { ephemeral = true }\n")
	s.Env = append(s.Env, "TF_LOG=trace", "TF_LOG_PATH=trace.log")
	w := &watch{stack: s, shown: map[string]string{}, secrets: []string{marker}}
	w.noteKeys(c.key)
	return w
}

func (w *watch) noteKeys(text string) {
	for _, match := range keyBytes.FindAllStringSubmatch(text, -1) {
		w.secrets = append(w.secrets, match[1])
	}
}

// run plans and applies with a value for the variable, and notes what the store then holds.
func (w *watch) run(token string, config ...string) {
	w.t.Helper()
	w.Env = append(w.Env, "TF_VAR_token="+token)
	w.Write(config...)
	plan := w.Plan()
	w.shown["output"] += plan.Text + w.Apply(plan.File)
	w.shown["plan files"] += plan.JSON + unzip(w.t, plan.File)
	w.shown["state"] += w.ReadFile(tf.StateFile)
	for _, resource := range w.State() {
		encoded, _ := resource.Get("outline", "base64").(string) // It is null with keys in state.
		outline, err := base64.StdEncoding.DecodeString(encoded)
		must(w.t, err)
		w.shown["state"] += string(outline)
	}
	w.secrets = append(w.secrets, w.record("agent-token").String("token"))
	for _, name := range secretNames {
		w.noteKeys(w.secret(name))
		if name != "trust" {
			// The whole record, since an outline shares its public parts.
			w.secrets = append(w.secrets, base64.StdEncoding.EncodeToString([]byte(w.secret(name))))
		}
	}
}

func unzip(t *testing.T, path string) string {
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	var all strings.Builder
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		must(t, err)
		all.Write(data)
	}
	return all.String()
}

// leaks returns how many secrets are in one kind of output.
func (w *watch) leaks(place string) (n int) {
	if place == "log" {
		w.shown[place] = w.ReadFile("trace.log")
		tf.Says(w.t, w.shown[place], "Stored a record")
	}
	for _, secret := range w.secrets {
		if strings.Contains(w.shown[place], secret) {
			n++
		}
	}
	return n
}

func secretive(arguments ...string) string {
	with := func(more ...string) []string { return append(more, arguments...) }
	return block(ca, with(issuer(""))...) + block(keys, with(cheapKeys)...) +
		block(server, with(pinned, "token_wo = var.token")...) + block(agent, with(pinned)...)
}

func TestNothingSecretIsLeftWithoutKeysInState(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		w := newWatch(s, newCompany(t, nil, nil))
		// echo shows what the ephemeral resource read, through another cluster's write-only argument.
		const reader = `
			ephemeral "k3spki_secrets" "this" {
			  cluster  = "prod"
			  wait_for = [for r in [k3spki_cluster_ca.this, k3spki_service_keys.this, k3spki_server_token.this, k3spki_agent_token.this] : r.stored.checksum]
			}
			locals { read = ephemeral.k3spki_secrets.this }`
		echo := func(n int) string {
			return block("k3spki_agent_token.echo", `cluster = "echo"`, noKeys, generation(n), `token_wo = "read ${join(" ", concat(
				[local.read.secure_server_token, local.read.agent_token, length(local.read.files), sha256(local.read.files["server-ca.key"])],
				[for p in local.read.server_token_history : "${p.generation}:${p.token}:${substr(p.since, 0, 2)}"]))}"`)
		}
		w.run(marker+"-1", secretive(noKeys), reader, echo(1))
		w.run(marker+"-2", secretive(noKeys, generation(2)), reader, echo(2))
		s.agrees(2)
		tf.Says(t, s.aws.Value("k3spki/echo/agent-token"), strings.Join([]string{
			"read K10" + s.State()[ca].String("ca_hash") + "::server:" + marker + "-2", s.record("agent-token").String("token"),
			"13", digest([]byte(s.record("ca").String("server_ca_key"))), "1:" + marker + "-1:20", "2:" + marker + "-2:20",
		}, " "))

		s.Write(secretive(noKeys, generation(3)))
		w.shown["output"] += s.Fails("plan", "The rotation would reuse a token")
		s.Write(block(server, `token_wo = "K10`+marker+`"`))
		w.shown["output"] += s.Fails("plan", "starts with K10")

		for _, place := range []string{"output", "plan files", "state", "log"} {
			equal(t, "secrets in the "+place, w.leaks(place), 0)
		}
	})
}

func TestKeysInStateStayOutOfOutputAndCanBeDropped(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		c := newCompany(t, nil, nil)
		w := newWatch(s, c)
		w.run(marker+"-1", secretive())
		equal(t, "secrets in the first plan", w.leaks("plan files"), 0)
		w.run(marker+"-2", secretive(generation(2)))
		equal(t, "the search finds the state's secrets", w.leaks("state") > 20, true)
		lacks(t, w.shown["state"]+w.shown["plan files"]+s.secret("roots"), keyBytes.FindStringSubmatch(c.key)[1])

		w.shown["state"] = ""
		w.run(marker+"-2", secretive(generation(2), noKeys))
		s.agrees(2)
		for _, place := range []string{"output", "state", "log"} {
			equal(t, "secrets in the "+place, w.leaks(place), 0)
		}
	})
}
