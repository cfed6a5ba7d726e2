package guest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// PodImage is the only image that a guest has. Its program is test/standin/pod.
const PodImage = "k3spki.test/pod:local"

const imageFile = "/opt/pod.tar"

// kubeletSysctls has the values without which a kubelet exits. They are the host's to
// set, so the guest is shown plain files in their place.
var kubeletSysctls = map[string]string{
	"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1", "vm/panic_on_oom": "0",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// prepareKubelet gives the guest what any kubelet needs, and the script
// /opt/prepare-kubelet, which must run before one starts.
func (g *Guest) prepareKubelet() {
	g.t.Helper()
	g.options = append(g.options, "--system-call-filter=@keyring bpf")
	// A Node is not Ready without a network, although no pod here uses one.
	g.Write("/etc/cni/net.d/lo.conf", `{"cniVersion": "0.3.1", "name": "lo", "type": "loopback"}`)
	script := []string{"#!/bin/sh", "set -e", "ln -sf /dev/console /dev/kmsg"}
	for name, value := range kubeletSysctls {
		g.Write("/opt/sysctl/"+name, value+"\n")
		script = append(script, fmt.Sprintf("mountpoint -q /proc/sys/%s || mount --bind /opt/sysctl/%[1]s /proc/sys/%[1]s", name))
	}
	g.Write("/opt/prepare-kubelet", strings.Join(script, "\n")+"\n")
}

// InstallKubelet gives a k3s server under systemd what the stand-in lacks to run
// pods: containerd, a kubelet and a controller manager. The last two start and
// stop with the service, as they would inside k3s. A program that [K3sVariable]
// names has all three, and gets only the image. Pods must use the host's
// network, and name their node.
func (g *Guest) InstallKubelet() {
	g.t.Helper()
	if namedK3s() != "" {
		g.giveK3sThePodImage()
		return
	}
	g.prepareKubelet()
	g.bindTools("kubelet", "kube-controller-manager")
	g.writeEmbedded("/etc/containerd/config.toml", "containerd.toml")
	g.writeEmbedded("/etc/kubelet.yaml", "kubelet.yaml")
	g.write(imageFile, g.podImage(), 0o644)
	g.Write(unitDir+"containerd.service", containerdUnit)

	const data = "/var/lib/rancher/k3s/"
	g.addToK3s(kube.ControllerManagerCommand("/etc/rancher/k3s/k3s.yaml", data+"server/tls"))
	g.addToK3s(rig.Command{Path: "kubelet", Args: []string{"--config=/etc/kubelet.yaml", "--kubeconfig=" + data + "agent/kubelet.kubeconfig", "--node-ip=" + g.IP}})
}

const unitDir = "/etc/systemd/system/"

// containerdUnit replaces Debian's, which loads a kernel module and lifts limits.
const containerdUnit = `[Service]
Type=notify
ExecStart=/usr/bin/containerd
ExecStartPost=/opt/prepare-kubelet
ExecStartPost=/usr/bin/ctr --namespace k8s.io images import --snapshotter native ` + imageFile + `
Delegate=yes
KillMode=process
`

// addToK3s has a program run whenever the service k3s does.
func (g *Guest) addToK3s(command rig.Command) {
	g.t.Helper()
	unit := "k3s-" + command.Path + ".service"
	g.Write(unitDir+unit, fmt.Sprintf(`[Unit]
PartOf=k3s.service
Requires=containerd.service
After=k3s.service containerd.service

[Service]
ExecStart=%s %s
`, command.Path, strings.Join(command.Args, " ")))
	g.Link(unitDir+"k3s.service.wants/"+unit, unitDir+unit)
}

// podImage returns [PodImage] in the format of "docker save".
func (g *Guest) podImage() []byte {
	g.t.Helper()
	program, err := os.ReadFile(rig.Build(g.t, rig.StandinPod))
	g.must(err)
	layer := g.archive(map[string][]byte{"pod": program})
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"Entrypoint": ["/pod"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, PodImage)
	return g.archive(map[string][]byte{"manifest.json": manifest, "config.json": config, "layer.tar": layer})
}

func (g *Guest) archive(files map[string][]byte) []byte {
	g.t.Helper()
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for name, content := range files {
		g.must(writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := writer.Write(content)
		g.must(err)
	}
	g.must(writer.Close())
	return buffer.Bytes()
}
