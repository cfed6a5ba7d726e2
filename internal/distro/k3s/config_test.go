package k3s_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const (
	mainFile = "/etc/rancher/k3s/config.yaml"
	unit     = "/etc/systemd/system/k3s.service"
)

type files = map[string]string

func diskOf(contents files) distro.Disk {
	disk := fstest.MapFS{}
	for name, text := range contents {
		disk[name[1:]] = &fstest.MapFile{Data: []byte(text)}
	}
	return distro.Disk{FS: disk}
}

func load(contents files) (k3s.Config, error) {
	disk := diskOf(contents)
	command, err := service.InImage(disk, "").Find(k3s.Spec(identity.K3s)).For(identity.RoleServer)
	if err != nil {
		return k3s.Config{}, err
	}
	return k3s.LoadConfig(disk, identity.K3s, command, "")
}

func TestTheDataDirectoryIsFoundWhereverItIsSet(t *testing.T) {
	for name, contents := range map[string]files{
		"config.yaml":          {mainFile: "data-dir: /data/k3s/\n"},
		"saved on Windows":     {mainFile: "\ufeff# mine\r\n---\r\n\"data-dir\": '/data/k3s' # here\r\n"},
		"a later drop-in":      {mainFile: "data-dir: /no", mainFile + ".d/a.yaml": "data-dir: /no", mainFile + ".d/b.YML": "data-dir: /data/k3s", mainFile + ".d/c.bak": "data-dir: /no"},
		"an environment file":  {unit + ".env": "K3S_DATA_DIR='/data/k3s'\r\n", mainFile: "# empty\n"},
		"a file over that":     {unit + ".env": "K3S_DATA_DIR=/no", mainFile: "data-dir: /data/k3s"},
		"the unit over a file": {mainFile: "data-dir: /no", unit: "[Service]\nExecStart=/usr/local/bin/k3s \\\n    server \\\n\t'--cluster-init' \\\n\t'-d' \\\n\t'/data/k3s' \\\n\n"},
		"a unit's override":    {unit: "ExecStart=k3s server --data-dir /no", unit + ".d/o.conf": "ExecStart=\nExecStart=k3s server --data-dir=/data/k3s"},
		"OpenRC":               {"/etc/init.d/k3s": "command_args=\"server \\\n\t'--data-dir' '/data/k3s' \\\n    >>/var/log/k3s.log 2>&1\"\n"},
		"another config file":  {unit: "Environment=A=b \"K3S_CONFIG_FILE=/my k3s.yaml\"", "/my k3s.yaml": "data-dir: /data/k3s", mainFile: "data-dir: /no"},
	} {
		if config, err := load(contents); config.DataDir != "/data/k3s" {
			t.Errorf("%s: got %q, %v", name, config.DataDir, err)
		}
	}
}

func TestListsAppend(t *testing.T) {
	config := pkitest.Must(load(files{mainFile: "tls-san: [a, b]\ncluster-init: true", mainFile + ".d/a.yaml": "tls-san+: c"}))
	if got := config.Get("tls-san"); got != "a,b,c" || !config.Is("cluster-init") {
		t.Error(got)
	}
}

func TestOnlyASettingThatWouldWinIsRefused(t *testing.T) {
	for file, c := range map[string]struct {
		text    string
		refused bool
	}{
		mainFile:                  {"token-file: /theirs\ntoken: marker", false},
		mainFile + ".d/50-a.yaml": {"token-file: /theirs", false},
		mainFile + ".d/99-a.yaml": {"token-file: /theirs", true},
		mainFile + ".d/99-b.yaml": {"token-file: /ours", false},
		unit + ".env":             {"K3S_TOKEN_FILE=/theirs", false},
		unit:                      {"ExecStart=k3s server --token-file /theirs", true},
	} {
		_, err := pkitest.Must(load(files{file: c.text})).RenderDropIn(k3s.DropInSettings{"token-file": "/ours"})
		if (err != nil) != c.refused || c.refused && !strings.HasPrefix(err.Error(), file) {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestABrokenFileIsNamedAndNotQuoted(t *testing.T) {
	for _, text := range []string{"token: marker\n\tx: y", "token: *marker", "marker", strings.Repeat("# marker\n", 1<<17)} {
		_, err := load(files{mainFile: text})
		if pkitest.WantError(t, err, mainFile); strings.Contains(err.Error(), "marker") {
			t.Error(err)
		}
	}
}

func TestPasswords(t *testing.T) {
	const s = "/var/lib/rancher/k3s/server/"
	for name, c := range map[string]struct {
		files
		agent string
	}{
		"token files": {files{s + "token": "K10abc::server:a:b\r\n", s + "agent-token": "\ufeffK10abc::node:n\n"}, "n"},
		"passwd":      {files{s + "cred/passwd": "\"n,\"\"\",node,node,k3s:agent\r\na:b,server,server,k3s:server\r\n"}, `n,"`},
		"shared":      {files{s + "token": "a:b", s + "cred/passwd": "a:b,node,node,k3s:agent\na:b,server,server,k3s:server\n"}, ""},
	} {
		got, err := k3s.NewLayout(identity.K3s, "").Passwords(diskOf(c.files))
		if got.Server.Reveal() != "a:b" || got.Agent.Reveal() != c.agent {
			t.Errorf("%s: %q and %q, %v", name, got.Server.Reveal(), got.Agent.Reveal(), err)
		}
	}
}

// FuzzConfig also shows that whatever goes into the drop-in stays text.
func FuzzConfig(f *testing.F) {
	f.Add("a+: [b]\nc: &x d\ne: *x", "ExecStart=k3s '-t' \"\" -x \\\n --y=z", "/a: b\n#c")
	f.Add("", "Environment=K3S_URL=x", "0755")
	f.Fuzz(func(t *testing.T, config, unitText, value string) {
		_, _ = load(files{mainFile: config, unit: unitText})
		empty := pkitest.Must(load(nil))
		if value != strings.ToValidUTF8(value, "") {
			return
		}
		text, err := empty.RenderDropIn(k3s.DropInSettings{"node-name": value})
		if back, loadErr := load(files{empty.DropIn(): text}); err == nil && (loadErr != nil || back.Get("node-name") != value) {
			t.Errorf("%q came back as %q, %v", value, back.Get("node-name"), loadErr)
		}
	})
}
