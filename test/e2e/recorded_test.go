package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	syncFile   = "/var/lib/k3spki/sync.json"
	// leaseParts starts the names of the Leases in a snapshot.
	leaseParts = "leases/"
)

// A replay takes a cluster of one server through the steps that were recorded
// with the release. After each step it compares what today's program wrote with
// what the release did, and then puts the release's in its place. So the next
// step starts from files and Leases that the release wrote.
type replay struct {
	*site

	store  recording.Store
	server *cluster.Node
}

func newReplay(t *testing.T, distribution string, agents int) replay {
	r := replay{site: newSite(t, cluster.Options{Distribution: distribution}), store: recording.NewStore(t)}
	r.program = recording.Program(t, rig.K3spki)
	r.env = []string{"K3SPKI_CLUSTER=" + distribution, "K3SPKI_STORE=file:" + r.store.Dir}
	r.Up(1, agents, r.image)
	r.server = r.Servers()[0]
	return r
}

// node has no variable that names the store, so the program goes by node.json.
func (r replay) node(n *cluster.Node) recording.Node {
	return recording.Node{T: r.t, Root: n.Root, Env: n.Env()}
}

// check compares a node's files and more with the recording of a step, plants that, and returns it.
func (r replay) check(step string, n *cluster.Node, more ...recording.Snapshot) recording.Snapshot {
	r.t.Helper()
	names := recording.Placeholders{"@ROOT@": n.Root, "@STORE@": r.store.Dir, "@IP@": n.IP, "@JOIN@": r.JoinURL}
	recorded := recording.Check(r.t, r.distribution+"-"+step, recording.Join(append(more, r.node(n).Files())...), names)
	r.node(n).Plant(recorded)
	for part, text := range recorded {
		if !strings.HasPrefix(part, leaseParts) {
			continue
		}
		var recordedLease lease
		pkitest.Must(0, json.Unmarshal([]byte(text), &recordedLease))
		// The owner is a Node of the recorded cluster.
		recordedLease.Metadata.OwnerReferences = nil
		if err := r.Admin().Do(r.t.Context(), http.MethodPatch, leasesPath+"/"+recordedLease.Metadata.Name, recordedLease, nil); err != nil {
			r.t.Fatal(err)
		}
	}
	return recorded
}

// A lease is the part of a Lease that sync writes.
type lease struct {
	Metadata struct {
		Name            string            `json:"name"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations"`
		OwnerReferences []kube.Object     `json:"ownerReferences,omitempty"`
	} `json:"metadata"`
	Spec kube.Object `json:"spec"`
}

func (r replay) leases() recording.Snapshot {
	r.t.Helper()
	var list struct{ Items []lease }
	if err := r.Admin().Get(r.t.Context(), leasesPath, &list); err != nil {
		r.t.Fatal(err)
	}
	seen := recording.Snapshot{}
	for _, item := range list.Items {
		if strings.HasPrefix(item.Metadata.Name, "k3spki") {
			seen[leaseParts+item.Metadata.Name+".json"] = string(pkitest.Must(json.MarshalIndent(item, "", "  ")))
		}
	}
	return seen
}

func (r replay) annotation(agent *cluster.Node) recording.Snapshot {
	r.t.Helper()
	var node struct {
		Metadata struct{ Annotations map[string]string }
	}
	if err := r.Admin().Get(r.t.Context(), kube.NodesPath+"/"+agent.Name, &node); err != nil {
		r.t.Fatal(err)
	}
	return recording.Snapshot{"annotations/k3spki/report.json": node.Metadata.Annotations["k3spki/report"]}
}

// endWaves spares agents the wait for a `sync --watch` that has been stopped.
func (r replay) endWaves() {
	r.t.Helper()
	err := r.Admin().Do(r.t.Context(), http.MethodDelete, leasesPath+"/k3spki-waves", nil, nil)
	if err != nil && kube.Code(err) != http.StatusNotFound {
		r.t.Fatal(err)
	}
}

// settle syncs a node until it has nothing left to do.
func (r replay) settle(n *cluster.Node) {
	r.t.Helper()
	r.node(n).Run(0, append([]string{"sync", "--wait=3m"}, r.syncFlags(n)...)...)
}

// killAtRestart syncs the server, and kills sync when it asks for a restart.
func (r replay) killAtRestart(flags ...string) {
	r.t.Helper()
	asked := filepath.Join(r.t.TempDir(), "asked")
	command := fmt.Sprintf("--restart-command=touch '%s'; while [ -e '%[1]s' ]; do sleep 1; done", asked)
	sync := rig.Start(r.t, r.node(r.server).Command(append([]string{"sync", "--wait=3m", command}, flags...)...))
	sync.Await(r.t, "sync to ask for a restart", func() error {
		_, err := os.Stat(asked)
		return err
	})
	sync.Kill()
	pkitest.Must(0, os.Remove(asked))
}

func TestReleasedRoundsOfK3s(t *testing.T) {
	t.Parallel()
	r := newReplay(t, "k3s", 1)
	agent := r.Nodes()[1]
	onServer := r.node(r.server)
	onAgent := r.node(agent)
	r.settle(agent)
	r.settle(r.server)
	r.check("settled-agent", agent, onAgent.Metrics(r.syncFlags(agent)...), onAgent.Status(), r.annotation(agent))
	r.check("settled-server", r.server, onServer.Metrics(r.syncFlags(r.server)...), onServer.Status(), r.leases())
	r.endWaves()

	t.Log("a round waits for the maintenance window")
	r.store.Rotate("k3s/server-token")
	window := "--maintenance-window=" + time.Now().UTC().Add(72*time.Hour).Format("Mon") + " 02:00-03:00 UTC"
	onServer.Run(3, "sync", window)
	announced := r.check("announced", r.server, onServer.Status(window), r.leases())

	t.Log("its restart fails")
	onServer.Run(1, "sync", "--restart-command=false")
	id := regexp.MustCompile(`server-token-\d+`).FindString(announced[syncFile])
	tf.Says(t, r.leases()[leaseParts+"k3spki.json"], id)
	r.check("stopped", r.server, r.leases())

	t.Log("sync is killed at the next try, and the restart happens without it")
	r.killAtRestart("--retry")
	r.check("restarting", r.server, r.leases())
	r.server.Restart()
	r.settle(r.server)
	r.wantServerStarts(2)
	tf.Says(t, onServer.Files()[syncFile], `"round/`+id+`"`)
	r.check("token-rotated", r.server, r.leases())

	t.Log("all else rotates, with the restart command that sync.json names")
	r.store.Rotate("k3s/")
	onServer.Run(0, "sync", "--wait=3m")
	onAgent.Run(0, "sync", "--wait=3m")
	r.settle(r.server)
	r.check("rotated-agent", agent, r.annotation(agent))
	r.check("rotated-server", r.server, onServer.Status(), r.leases())

	t.Log(`the digest "other" has been of nothing so far`)
	pkitest.Must(0, kube.WriteFile(r.server.DataPath("server/cred/encryption-state.json"), []byte("start-throwaway"), 0o600))
	r.settle(r.server)
	r.check("encrypting", r.server, r.leases())
}

func TestReleasedStepsOfK0s(t *testing.T) {
	t.Parallel()
	r := newReplay(t, "k0s", 0)
	onServer := r.node(r.server)
	r.settle(r.server)
	r.check("settled", r.server, onServer.Metrics(r.syncFlags(r.server)...), onServer.Status(), r.leases())

	t.Log("sync is killed at a restart, which happens without it")
	r.store.Rotate("k0s/")
	r.killAtRestart()
	r.check("restarting", r.server, r.leases())
	r.server.Restart()
	r.settle(r.server)
	r.wantServerStarts(2)
	r.check("rotated", r.server, onServer.Status(), r.leases())

	address := rig.Loopback(rig.FreePort(t))
	rig.Start(t, onServer.Command("sync", "--watch", "--health-address", address))
	rig.AwaitHealth(t, address, "200 ok")
}
