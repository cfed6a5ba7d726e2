package drivers

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
)

var (
	key        = "-----BEGIN EC PRIVATE KEY-----\nsesame\n"
	token      = "K10" + strings.Repeat("ab", 32) + "::server:sesame\n"
	kubeconfig = "users:\n- user:\n    client-key-data: LS0tsesame\n"
)

// cleanImage has k3s and k0s installed and never started, among others' keys.
func cleanImage() fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"etc/rancher/k3s/config.yaml":                        "token-file: /run/token\nagent-token: ''\ndatastore-endpoint: https://etcd:2379\n",
		"etc/systemd/system/k3s.service.env":                 "K3S_TOKEN=\n",
		"etc/k0s/k3spki/token":                               "",
		"etc/k0s/k0s.yaml":                                   "kine:\n  # dataSource: mysql://user:password@tcp(db)/k0s\n  dataSource: sqlite:///var/lib/k0s/db/state.db\n",
		"etc/ssh/ssh_host_ecdsa_key":                         key,
		"etc/ssl/etcd/ssl/ca.pem":                            "-----BEGIN CERTIFICATE-----\n",
		"usr/share/app/server/tls/test.key":                  key,
		"opt/app/server/db/schema.sql":                       "create table",
		"opt/app/server/token":                               "grammar",
		"var/lib/rancher/k3s/agent/images/airgap.tar":        key,
		"var/lib/rancher/k3s/agent/containerd/snapshots/1/k": key,
		"var/lib/rancher/k3s/server/manifests/app.yaml":      "kind: Deployment\n",
		"var/lib/k0s/bin/kubelet":                            key,
		"proc/1/root/etc/rancher/node/password":              "sesame",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	files["tmp/loop"] = &fstest.MapFile{Data: []byte("."), Mode: fs.ModeSymlink}
	files["tmp/pipe"] = &fstest.MapFile{Mode: fs.ModeNamedPipe}
	files["tmp/large"] = &fstest.MapFile{Data: make([]byte, distro.MaxFileSize+1)}
	return files
}

func check(t *testing.T, files fs.FS, options image.Options) string {
	t.Helper()
	findings, err := All().CheckImage(t.Context(), distro.Disk{FS: files}, options)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, finding := range findings {
		lines = append(lines, finding.Path+": "+finding.What)
	}
	return strings.Join(lines, "\n")
}

func TestCleanImage(t *testing.T) {
	if got := check(t, cleanImage(), image.Options{}); got != "" {
		t.Errorf("found\n%s", got)
	}
}

func TestEachLeftoverIsNamedAlone(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"/var/lib/rancher/k3s/server/tls/etcd/peer-ca.key", key, "private key"},
		{"/var/lib/rancher/k3s/server/tls/service.key", key, "private key"},
		{"/var/lib/rancher/k3s/server/tls-1700000000/client-admin.key", key, "private key"},
		{"/var/lib/rancher/k3s/server/token", "sesame", "token"},
		{"/var/lib/rancher/k3s/server/cred/passwd", "sesame,server", "tokens"},
		{"/var/lib/rancher/k3s/server/cred/ipsec.psk", "sesame", "encryption key"},
		{"/var/lib/rancher/rke2/server/cred/encryption-config.json", "{}", "encryption key"},
		{"/var/lib/rancher/rke2/agent/serving-kubelet.key", key, "private key"},
		{"/var/lib/rancher/k3s/agent/client-kubelet.crt", "", "node certificate"},
		{"/var/lib/rancher/k3s/server/db/state.db", "", "/var/lib/rancher/k3s/server/db: datastore"},
		{"/var/lib/rancher/rke2/server/db/snapshots/daily", "", "/var/lib/rancher/rke2/server/db: datastore"},
		{"/etc/rancher/node/password", "sesame", "node password"},
		{"/etc/rancher/k3s/k3s.yaml", kubeconfig, "kubeconfig with a key"},
		{"/etc/rancher/k3s/k3spki/agent-token", "sesame", "token"},
		{"/etc/rancher/rke2/config.yaml.d/10.yaml", "\ufeffagent-token: sesame\r\n", "token, set as agent-token"},
		{"/etc/rancher/rke2/config.yaml", "datastore-endpoint: postgres://k3s:sesame@db/k3s\n", "datastore password"},
		{"/etc/systemd/system/k3s-agent.service.env", "K3S_TOKEN='sesame'\n", "token, set as token"},
		{"/var/lib/rancher/k3os/config.yaml", "k3os:\n  token: sesame\n", "token"},
		{"/etc/rancher/k3s/config.yaml", "etcd-s3-access-key: AKIA\netcd-s3-secret-key: sesame\n", "S3 credential, set as etcd-s3-secret-key"},
		{"/etc/systemd/system/k3s.service", "ExecStart=k3s server --vpn-auth=name=tailscale,joinKey=sesame\n", "VPN key, set as vpn-auth"},
		{"/var/lib/rancher/k3os/config.yaml", "k3os:\n  k3s_args: [server, --etcd-s3-secret-key=sesame]\n", "S3 credential"},
		{"/k3os/system/config.yaml", "k3os:\n  k3s_args:\n  - \"--datastore-endpoint\"\n  - mysql://k3s:sesame@tcp(db)/k3s\n", "datastore password"},
		{"/etc/k0s/k0s.yaml", "kine:\n  dataSource: postgres://k0s:sesame@db/k0s\n", "datastore password"},
		{"/etc/k0s/k3spki/token", "sesame", "token"},
		{"/var/lib/k3spki/node.json", "{}", "record of an earlier install"},
		{"/var/lib/k0s/pki/sa.key", key, "private key"},
		{"/var/lib/k0s/db/state.db", "", "datastore"},
		{"/var/lib/k0s/manifests/tokens/worker.yaml", "data:\n  token-secret: sesame\n", "token"},
		{"/var/lib/k0s/kubelet-bootstrap.conf", "users:\n- user:\n    token: abcdef.sesame\n", "token"},
		{"/etc/k0s/join", "H4sI" + strings.Repeat("A", 400) + "\n", "token"},
		{"/var/lib/etcd/member/wal/0.wal", "", "/var/lib/etcd/member: datastore"},
		{"/etc/ssl/etcd/ssl/member-a-key.pem", key, "private key"},
		{"/etc/calico/certs/key.pem", key, "private key"},
		{"/home/ubuntu/.kube/config", kubeconfig, "kubeconfig with a key"},
		{"/var/lib/cloud/instances/i-1/user-data.txt", "K3S_TOKEN=" + token, "token"},
		{"/tmp/pki/k3spki/prod/agent-token.json", `{"kind":"agent-token","lineage":"a","token":"sesame"}`, "copy of a stored secret"},
		{"/backup/request-header-ca.key", key, "private key"},
		{"/data/moved/server/cred/passwd", "sesame", "tokens"},
	} {
		files, want := cleanImage(), c.want
		files[c.file[1:]] = &fstest.MapFile{Data: []byte(c.text)}
		if want[0] != '/' {
			want = c.file + ": " + want
		}
		if got := check(t, files, image.Options{}); got != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
}

func TestConfiguredPlaces(t *testing.T) {
	files := fstest.MapFS{
		"etc/rancher/k3s/config.yaml": {Data: []byte("data-dir: /a\ntoken-file: /secret\n")},
		"secret":                      {Data: []byte("sesame")},
		"a/server/db":                 {Mode: fs.ModeDir},
		"b/any.key":                   {Data: []byte(key)},
	}
	want := "/a/server/db: datastore\n/b/any.key: private key\n/secret: token"
	if got := check(t, files, image.Options{DataDir: "/b"}); got != want {
		t.Errorf("found\n%s\nwant\n%s", got, want)
	}
	if got := check(t, files, image.Options{DataDir: "/b", Allow: []string{"/[ab]/", "/secret"}}); got != "" {
		t.Errorf("found what is allowed:\n%s", got)
	}
	if _, err := All().CheckImage(t.Context(), distro.Disk{FS: files}, image.Options{Allow: []string{"secret"}}); err == nil {
		t.Error("a relative path was taken as a pattern")
	}
}

type locked struct{ fstest.MapFS }

func (l locked) ReadDir(name string) ([]fs.DirEntry, error) {
	if name == "var/lib/rancher" {
		return nil, fs.ErrPermission
	}
	return l.MapFS.ReadDir(name)
}

func TestWhatCannotBeReadIsNotClean(t *testing.T) {
	files := cleanImage()
	files["etc/rancher/k3s/config.yaml"] = &fstest.MapFile{Data: []byte("[sesame")}
	got := check(t, locked{files}, image.Options{})
	if !strings.Contains(got, "/var/lib/rancher: not checked: permission denied") || !strings.Contains(got, "not valid YAML") || strings.Contains(got, "sesame") {
		t.Errorf("found\n%s", got)
	}
}
