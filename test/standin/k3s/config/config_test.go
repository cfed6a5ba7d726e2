package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

type files = map[string]string

func load(t *testing.T, isServer bool, etc, env files, args ...string) (*Node, error) {
	t.Helper()
	root := t.TempDir()
	for name, content := range etc {
		if err := kube.WriteFile(filepath.Join(root, "etc/rancher/k3s", name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := NewProgram("k3s", func(name string) string {
		if name == "STANDIN_ROOT" {
			return root
		}
		return os.Expand(env[name], func(string) string { return root })
	})
	if err != nil {
		t.Fatal(err)
	}
	return Load(t.Context(), p, isServer, args)
}

func TestWhichTokenWins(t *testing.T) {
	for name, c := range map[string]struct {
		etc, env files
		args     []string
		want     string
	}{
		"a file over the environment":   {files{"config.yaml": "token: a"}, files{"K3S_TOKEN": "b"}, nil, "a"},
		"an argument over a file":       {files{"config.yaml": "token: a"}, nil, []string{"-t", "b"}, "b"},
		"the last drop-in":              {files{"config.yaml.d/1.yaml": "token: a", "config.yaml.d/2.YML": "token: b", "config.yaml.d/3.txt": "token: c"}, nil, nil, "b"},
		"a token file over an argument": {files{"t": " a\n"}, files{"K3S_TOKEN_FILE": "/etc/rancher/k3s/t"}, []string{"--token=b"}, "a"},
		"a path under the root":         {files{"t": "a"}, files{"K3S_TOKEN_FILE": "$ROOT/etc/rancher/k3s/t"}, nil, "a"},
		"an empty token file":           {files{"t": "", "config.yaml": "token: a\ntoken-file: /etc/rancher/k3s/t"}, nil, nil, ""},
		"the variable over --config":    {files{"a": "token: a", "b": "token: b"}, files{"K3S_CONFIG_FILE": "/etc/rancher/k3s/a"}, []string{"-c", "/etc/rancher/k3s/b"}, "a"},
		"YAML's idea of a number":       {files{"config.yaml": "token: 0123"}, nil, nil, "83"},
	} {
		if n, err := load(t, true, c.etc, c.env, c.args...); err != nil || n.Token != c.want {
			t.Errorf("%s: got %+v, error %v; want the token %q", name, n, err, c.want)
		}
	}
}

func TestListsReplaceUnlessTheyAppend(t *testing.T) {
	n, err := load(t, true, files{
		"config.yaml": "tls-san: [a]", "config.yaml.d/1.yaml": "tls-san: [b]", "config.yaml.d/2.yaml": "tls-san+: c",
	}, nil, "--tls-san=d")
	if err != nil || !slices.Equal(n.SANs, []string{"b", "c", "d"}) {
		t.Errorf("got %+v, error %v", n, err)
	}
}

func TestRefusals(t *testing.T) {
	if _, err := load(t, true, files{"config.yaml": "unheard-of: 1"}, nil); err != nil {
		t.Errorf("a server did not skip an unknown key: %v", err)
	}
	if _, err := load(t, false, files{"config.yaml": "agent-token: a"}, nil); err == nil {
		t.Error("an agent took a server's key")
	}
	if _, err := load(t, true, nil, nil, "--bind-address=0.0.0.0"); err == nil {
		t.Error("took an address that is not loopback")
	}
	if _, err := NewProgram("k3s", func(string) string { return "" }); err == nil {
		t.Error("ran without a root directory")
	}
}

func TestAShortLeafStartsOutsideItsWindow(t *testing.T) {
	n, err := load(t, true, nil, files{"STANDIN_LEAF_LIFETIME": "365s"})
	if err != nil || n.Window != 120*time.Second || n.Validity.Backdate != 365*time.Second/24 {
		t.Errorf("got %+v, error %v", n, err)
	}
}

func TestReleasesOfOneMonthAgree(t *testing.T) {
	for version, want := range map[string]Release{
		"v1.28.14+k3s1": month(2024, time.September),
		"v1.31.7+k3s1":  month(2025, time.March),
		"v1.30.13+k3s1": month(2025, time.May),
		"v1.26.10+k3s1": month(2023, time.October),
	} {
		if got, err := ParseRelease(version); got != want {
			t.Errorf("%s: month %d, error %v; want %d", version, got, err, want)
		}
	}
}
