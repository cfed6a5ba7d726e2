package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// K3sVariable names a k3s binary, by its absolute path, to run in place of the stand-in.
const K3sVariable = "K3SPKI_TEST_K3S"

const (
	k3sDropIns = "/etc/rancher/k3s/config.yaml.d/"
	// absentGateway is a host number that nothing on a [Network] has.
	absentGateway = 254
)

// k3sControllers are the cgroup controllers without which k3s exits. See validateCgroupsV2
// in k3s-io/k3s, pkg/cgroups/cgroups_linux.go, and pkg/daemons/agent/agent_linux.go for pids.
var k3sControllers = []string{"cpu", "cpuset", "memory", "pids"}

// withoutQoS keeps a kubelet from making cgroups. OpenRC leaves its own processes
// in the guest's top cgroup, which therefore cannot hand controllers down.
const withoutQoS = "kubelet-arg+: [cgroups-per-qos=false, enforce-node-allocatable=]\n"

func namedK3s() string { return os.Getenv(K3sVariable) }

func checkNamedK3s() error {
	path := namedK3s()
	if path == "" {
		return nil
	}
	if !filepath.IsAbs(path) {
		return fmt.Errorf("%s must be an absolute path, and is %q", K3sVariable, path)
	}
	if _, err := exec.LookPath(path); err != nil {
		return fmt.Errorf("%s must name a program: %w", K3sVariable, err)
	}
	return nil
}

// parentCgroup returns the cgroup under which the guests go, and whether it hands k3s's
// controllers down. One that has processes cannot, so for k3s they go beside this process's own.
func parentCgroup(mount, own string) (parent string, delegated bool) {
	if namedK3s() == "" {
		return own, false
	}
	parent = filepath.Dir(own)
	text, _ := os.ReadFile(filepath.Join(mount, parent, "cgroup.subtree_control"))
	handedDown := strings.Fields(string(text))
	for _, controller := range k3sControllers {
		if !slices.Contains(handedDown, controller) {
			fmt.Fprintf(os.Stderr, "guest: there is no %s controller for the guests, so a real k3s will exit; run the tests under scripts/delegate\n", controller)
			return own, false
		}
	}
	return parent, true
}

func handDownControllers(dir string) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+"+strings.Join(k3sControllers, " +")), 0o644)
}

// prepareForK3s gives a guest what a real k3s needs and the stand-in does not.
func (g *Guest) prepareForK3s() {
	g.t.Helper()
	g.prepareKubelet()
	// k3s takes its address from the default route, which may lead nowhere. See
	// "Default Network Route" in k3s-io/docs, docs/installation/airgap.md.
	host(g.t, "ip", "-netns", g.id, "route", "replace", "default", "via", g.network.address(absentGateway))
	g.writeEmbedded(k3sDropIns+"00-guest.yaml", "k3s.yaml")
	g.writeEmbedded("/opt/k3s/server.yaml", "k3s-server.yaml")
	if g.Init == OpenRC {
		g.Write(k3sDropIns+"01-guest-openrc.yaml", withoutQoS)
	}
}

// giveK3sThePodImage puts [PodImage] where k3s imports images from, and makes it the sandbox too.
func (g *Guest) giveK3sThePodImage() {
	g.t.Helper()
	g.write("/var/lib/rancher/k3s/agent/images/pod.tar", g.podImage(), 0o644)
	g.Write(k3sDropIns+"02-guest-pods.yaml", "pause-image: "+PodImage+"\n")
}
