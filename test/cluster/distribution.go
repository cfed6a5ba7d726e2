package cluster

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// A distribution is what the harness must know to run one kind of node. Paths
// are as the node sees them.
type distribution struct {
	program    rig.Program
	joinPort   int
	lastPort   int  // opens when the node is ready
	notifies   bool // its systemd unit waits until then
	dataDir    string
	config     string
	kubeconfig string // the administrator's
	clientCA   string // without .crt or .key
	settings   func(n *Node, founder bool) kube.Object
	arguments  func(n *Node) []string
	forget     func(gone, by *Node, admin kube.Client) error // called until it returns nil
}

var distributions = map[string]distribution{
	"k3s":  rancher("k3s", APIPort),
	"rke2": rancher("rke2", 9345),
	"k0s":  k0s,
}

func rancher(name string, supervisorPort int) distribution {
	return distribution{
		program:    rig.StandinK3s,
		joinPort:   supervisorPort,
		lastPort:   KubeletPort,
		notifies:   true,
		dataDir:    "/var/lib/rancher/" + name,
		config:     "/etc/rancher/" + name + "/config.yaml",
		kubeconfig: "/etc/rancher/" + name + "/" + name + ".yaml",
		clientCA:   "/var/lib/rancher/" + name + "/server/tls/client-ca",
		settings:   rancherSettings,
		arguments:  rancherArguments,
		forget:     deleteNode,
	}
}

func rancherSettings(n *Node, founder bool) kube.Object {
	c := n.cluster
	settings := kube.Object{"node-name": n.Name, "node-ip": n.IP, "bind-address": n.IP}
	set := func(key, value string) {
		if value != "" {
			settings[key] = value
		}
	}
	set("token", c.options.Token)
	if !n.IsServer {
		set("token", c.options.AgentToken)
		settings["server"], settings["lb-server-port"] = c.JoinURL, rig.FreePort(c.t)
		return settings
	}
	set("agent-token", c.options.AgentToken)
	settings["tls-san"] = []string{c.network.Host(1)}
	switch {
	case c.Datastore != "":
		settings["datastore-endpoint"] = c.Datastore
	case !founder:
		settings["server"] = c.JoinURL
	case c.options.Distribution == "k3s":
		settings["cluster-init"] = true
	}
	return settings
}

func deleteNode(gone, _ *Node, admin kube.Client) error {
	err := admin.Do(gone.cluster.t.Context(), http.MethodDelete, kube.NodesPath+"/"+gone.Name, nil, nil)
	if kube.Code(err) == http.StatusNotFound {
		return nil
	}
	return cmp.Or(err, errors.New("its Node is still there"))
}

// realK3s returns the program to run in place of the stand-in, if any.
func (c *Cluster) realK3s() string {
	if c.options.Distribution != "k3s" {
		return ""
	}
	return os.Getenv("K3SPKI_TEST_K3S")
}

func rancherArguments(n *Node) []string {
	args := []string{"agent"}
	if n.IsServer {
		args[0] = "server"
	}
	if n.cluster.realK3s() == "" {
		return args
	}
	// k3s knows of no root directory, so flags override the paths in its files.
	d := n.cluster.distro
	if args = append(args, "--data-dir="+n.Path(d.dataDir)); n.IsServer {
		args = append(args, "--write-kubeconfig="+n.Path(d.kubeconfig))
	}
	dropIns, _ := filepath.Glob(n.Path(d.config + ".d/*.y*ml"))
	for _, file := range append([]string{n.Path(d.config)}, dropIns...) {
		var settings kube.Object
		data, _ := os.ReadFile(file)
		_ = yaml.Unmarshal(data, &settings)
		for _, key := range []string{"token-file", "agent-token-file"} {
			if path, ok := settings[key].(string); ok {
				args = append(args, "--"+key+"="+n.Path(strings.TrimPrefix(path, n.Root)))
			}
		}
	}
	return args
}
