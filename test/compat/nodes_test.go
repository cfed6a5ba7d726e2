package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// These are the nodes that need no API server. test/e2e/recorded_test.go has the others.
func TestReleasedNodes(t *testing.T) {
	if recording.Active() && !recording.Exists(t, "store-created") {
		recordStore(t)
	}
	t.Parallel()
	for name, flags := range installations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkInstallation(t, name, flags)
		})
	}
	t.Run("a claim", checkClaim)
	t.Run("a store that was rolled back", checkRollback)
	t.Run("etcd's grace period", checkEtcdGrace)
	t.Run("etcd's failed restart", checkEtcdRestart)
}

// installations has the flags of install for each kind of node.
var installations = map[string]string{
	"k3s-server":  "--cluster=k3s --role=server",
	"k3s-agent":   "--cluster=k3s --role=agent --data-dir=/data/k3s --name-prefix=k3spki --region=eu-west-1 --profile=node --assume-role=arn:aws:iam::111122223333:role/pki",
	"rke2-server": "--cluster=rke2 --role=server",
	"rke2-agent":  "--cluster=rke2 --role=agent",
	"k3os-server": "--cluster=k3os --role=server",
	"k3os-agent":  "--cluster=k3os --role=agent",
	"k0s-server":  "--cluster=k0s --role=server",
	"k0s-agent":   "--cluster=k0s --role=agent --join=https://@IP@:6443",
	"etcd":        "--cluster=etcd --role=etcd --node-name=one --endpoint=https://@IP@:2379 --san=etcd.example.com --validity=90d --per-host-names --calico",
	"etcd-client": "--cluster=etcd --role=etcd-client --node-name=one --certificate=client --datastore-endpoint=https://@IP@:2379",
}

// A machine is a node whose service is not running. Its configuration names
// a loopback address of its own, so that the program asks no other.
type machine struct {
	recording.Node

	ip    string
	store recording.Store
	names recording.Placeholders
}

func newMachine(t *testing.T) machine {
	m := machine{Node: recording.Node{T: t, Root: t.TempDir()}, ip: rig.Subnet(t).Host(1), store: recording.NewStore(t)}
	hostName := fmt.Sprintf("%q", pkitest.Must(os.Hostname()))
	m.names = recording.Placeholders{"@ROOT@": m.Root, "@STORE@": m.store.Dir, "@IP@": m.ip, `"@HOST@"`: hostName}
	rancher := "node-name: one\nbind-address: " + m.ip + "\n"
	writeTree(t, m.Root, map[string]string{"etc/rancher/k3s/config.yaml": rancher, "etc/rancher/rke2/config.yaml": rancher})
	return m
}

func (m machine) install(flags string) {
	m.T.Helper()
	m.Run(0, append(strings.Fields("install "+strings.ReplaceAll(flags, "@IP@", m.ip)), "--store=file:"+m.store.Dir)...)
}

// observe syncs an installed node, and returns all that it has written and says.
func (m machine) observe(t *testing.T, syncFlags ...string) recording.Snapshot {
	if kube.Exists(filepath.Join(m.Root, "var/lib/k0s/pki/ca.key")) {
		writeTree(t, m.Root, map[string]string{"var/lib/k0s/pki/admin.conf": "clusters: [{cluster: {server: 'https://" + m.ip + ":6443'}}]\n"})
	}
	// The exit status is that of status, which is in the snapshot.
	rig.Run(t, m.Command(append([]string{"sync"}, syncFlags...)...))
	return recording.Join(m.Metrics(watchFlags...), m.Status(), m.Files())
}

var watchFlags = []string{"--restart-command=false", "--interval=7m", "--renew-between=60,70", "--grace=1d12h", "--pause=5s", "--restart-timeout=4m"}

func checkInstallation(t *testing.T, name, flags string) {
	fresh := newMachine(t)
	fresh.install(flags)
	recording.Check(t, "node-"+name, fresh.observe(t, watchFlags...), fresh.names)

	// With the release's record of its settings, and no flag, a node comes out the same.
	upgraded := newMachine(t)
	recorded := recording.Load(t, "node-"+name, upgraded.names)
	upgraded.Plant(recorded)
	upgraded.Run(0, "install")
	recording.Compare(t, "after an upgrade", recorded, upgraded.observe(t))
}

func checkClaim(t *testing.T) {
	const secret = "k3s/founder.json"
	first := newMachine(t)
	first.Env = rig.Env(t, "K3SPKI_SHARED_STORE=true")
	first.install("--cluster=k3s --role=server --elect-founder --founder-timeout=80y --join=https://@IP@:6443")
	seen := first.Files()
	seen[secret] = string(pkitest.Must(os.ReadFile(first.store.Path(secret))))
	recording.Check(t, "node-founder", seen, first.names)

	// A server that did not know the claim for its own would wait for another founder.
	upgraded := newMachine(t)
	recorded := recording.Load(t, "node-founder", upgraded.names)
	upgraded.Plant(recorded)
	upgraded.store.Write(secret, recorded[secret])
	tf.Says(t, upgraded.Run(0, "install", "--timeout=20s").Stderr, "founds the cluster")
	delete(recorded, secret)
	recording.Compare(t, "after an upgrade", recorded, upgraded.Files())
}

func checkRollback(t *testing.T) {
	ahead := newMachine(t)
	ahead.store.Rotate("k3s/")
	ahead.install("--cluster=k3s --role=agent")
	recording.Check(t, "node-rotated-agent", ahead.Files(), ahead.names)

	behind := newMachine(t)
	behind.Plant(recording.Load(t, "node-rotated-agent", behind.names))
	behind.Run(1, "install", "--timeout=1s")
	behind.store.Rotate("k3s/")
	behind.Run(0, "install")
}

const etcdMemory = "/var/lib/k3spki/etcd-sync.json"

func checkEtcdGrace(t *testing.T) {
	m := newMachine(t)
	m.install("--cluster=etcd --role=etcd-client --node-name=one --certificate=client")
	m.store.Rotate("etcd/")
	m.Run(3, "sync", "--grace=80y")
	recorded := recording.Check(t, "node-etcd-grace", recording.Join(m.Files(), m.Status("--grace=80y")), m.names)

	// The grace period goes on from the recorded moment.
	m.Plant(recorded)
	m.Run(3, "sync", "--grace=80y")
	moment := regexp.MustCompile(`"moved": ?"([^"]+)"`).FindStringSubmatch(recorded[etcdMemory])[1]
	tf.Says(t, m.Files()[etcdMemory], moment)
}

func checkEtcdRestart(t *testing.T) {
	m := newMachine(t)
	m.install("--cluster=etcd --role=etcd --node-name=one --san=@IP@ --endpoint=https://@IP@:2379")
	ssl := filepath.Join(m.Root, "etc/ssl/etcd/ssl")
	pair := kube.EtcdTLS{CAFile: ssl + "/ca.pem", CertFile: ssl + "/member.pem", KeyFile: ssl + "/member-key.pem"}
	command := kube.EtcdMember{
		Name: "one", DataDir: t.TempDir(), Client: pair, Peer: pair, Args: kube.QuickElection,
		ClientURL: "https://" + m.ip + ":2379", PeerURL: "https://" + m.ip + ":2380",
	}.Command()
	command.Path = rig.Tool(t, "etcd")
	client := kube.EtcdClient{URLs: []string{"https://" + m.ip + ":2379"}, TLS: pair}
	rig.Start(t, command).Await(t, "etcd", func() error { return client.Ping(t.Context()) })

	m.store.Rotate("etcd/")
	m.Run(1, "sync", "--restart-command=false")
	// A failed restart is tried again after a fifth of this.
	const longTimeout = "--restart-timeout=99y"
	recorded := recording.Check(t, "node-etcd-restart", recording.Join(m.Files(), m.Status("--restart-command=false", longTimeout)), m.names)

	m.Plant(recorded)
	restarted := filepath.Join(t.TempDir(), "restarted")
	// The recorded grace period must not have ended, or new CAs call for a new restart.
	m.Run(1, "sync", "--restart-command=touch '"+restarted+"'; false", longTimeout, "--grace=80y")
	if kube.Exists(restarted) {
		t.Error("sync does not know of the restart that failed, and has tried again at once")
	}
}
