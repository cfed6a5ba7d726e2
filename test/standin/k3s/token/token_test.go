package token

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	hash := strings.Repeat("a", 64)
	for text, want := range map[string]Token{
		"server:pw":                       {Password: "server:pw"},
		"K10" + hash + "::anyone:p:w":     {Hash: hash, Password: "p:w"},
		"abcdef.0123456789abcdef":         {Bootstrap: "abcdef.0123456789abcdef"},
		"K10password":                     {},
		"K10abc::server:pw":               {},
		"K10" + hash + "::server:":        {},
		"K10" + hash + "::only-a-passwrd": {},
		"":                                {},
	} {
		if got, err := Parse(text); got != want || (err != nil) != (want == Token{}) {
			t.Errorf("%q: got %+v, error %v; want %+v", text, got, err, want)
		}
	}
	if _, err := Normalize("abcdef.0123456789abcdef"); err == nil {
		t.Error("a bootstrap token passed for a server's")
	}
}

func TestPasswdStripsOnlyItsOwnUser(t *testing.T) {
	p := Passwd{}
	p.Set("server", "k3s:server", "K10::server:pw")
	p.Set("node", "k3s:agent", "K10::server:pw")
	if p["server"].Password != "pw" || p["node"].Password != "K10::server:pw" {
		t.Errorf("got %v", p)
	}
}

func TestPasswdIsWrittenOnlyOnAChange(t *testing.T) {
	path, p := filepath.Join(t.TempDir(), "passwd"), Passwd{}
	for _, step := range []struct {
		password string
		written  bool
	}{{`a,"b`, true}, {`a,"b`, false}, {"c", true}} {
		_ = os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0))
		p.Set("node", "k3s:agent", step.password)
		if err := p.Write(path); err != nil {
			t.Fatal(err)
		}
		if info, _ := os.Stat(path); (info.ModTime().Unix() != 1) != step.written {
			t.Errorf("%+v: the file is dated %v", step, info.ModTime())
		}
	}
}
