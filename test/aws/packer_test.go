package aws_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestPacker(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	ca := newIdentity(t, "k3s", aws.Env()...).State()["k3spki_cluster_ca.this"]
	example, dir, root := filepath.Join(rig.Repository(t), "examples/packer"), t.TempDir(), t.TempDir()
	env := rig.Env(t, append(aws.Env(), "PATH="+filepath.Dir(rig.Build(t, rig.K3spki))+string(os.PathListSeparator)+os.Getenv("PATH"))...)
	packer := func(args ...string) rig.Command {
		return rig.Command{Path: rig.Tool(t, "packer"), Args: args, Env: env, Dir: dir}
	}
	build := func(args ...string) rig.Command {
		return packer(slices.Concat([]string{"build", "-color=false", "-var", "root=" + root, "-var", "cluster=prod"}, args, []string{example + "/local"})...)
	}

	// The amazon-ebs builder is a plugin that needs EC2, so that template is only parsed.
	want(t, packer("fmt", "-check", "-recursive", example), 0)
	want(t, packer("validate", "-syntax-only", example), 0)
	want(t, rig.Command{Path: rig.Tool(t, "sh"), Args: []string{"-n", filepath.Join(example, "setup.sh")}}, 0)

	want(t, build(), 0, "found no keys, tokens or datastore")
	if bundle := read(root, "etc/cluster-ca.crt"); bundle != ca.String("files", "server-ca.crt") {
		t.Errorf("Packer read another bundle:\n%s", bundle)
	}
	tf.Says(t, read(dir, "packer-manifest.json"), ca.String("ca_hash"))

	baked := want(t, build("-var", "bake_role=server"), 0)
	if read(root, "var/lib/rancher/k3s/server/tls/server-ca.key") != ca.String("files", "server-ca.key") || strings.Contains(baked.Stdout, "PRIVATE KEY") {
		t.Errorf("the image lacks the CA key, or the log has it:\n%s", baked)
	}
	want(t, k3spki(t, aws.Env(), "install --root "+root), 0, "nothing to change")

	// Building on a baked image is the accident that check-image is for.
	want(t, build(), 1, "server/tls/server-ca.key: private key", "k3spki/token: token")
	want(t, k3spki(t, nil, "check-image --json --root "+root), 1, `{"path":"/etc/rancher/k3s/k3spki/agent-token","what":"token"}`)
	want(t, k3spki(t, nil, "check-image --root "+filepath.Join(root, "absent")), 1, "mount the image")
}
