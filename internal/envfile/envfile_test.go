package envfile_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/envfile"
)

var examples = map[string]map[string]string{
	"":                              {},
	"A=Sun 02:00-05:00":             {"A": "Sun 02:00-05:00"},
	"A=platform (on call) # me\n":   {"A": "platform (on call) # me"},
	"A=$(reboot) `reboot` $HOME":    {"A": "$(reboot) `reboot` $HOME"},
	"  A = b  \n\tB=\n":             {"A": "b", "B": ""},
	"A=1\nA=2":                      {"A": "2"},
	"A=b=c=":                        {"A": "b=c="},
	"#A=1\n ; B=2\nstray\n=\nC=3":   {"C": "3"},
	"1A=b\nA B='c\nD=e'":            {},
	`A='a \b "c"'`:                  {"A": `a \b "c"`},
	`A="a \b \"c\" \$d \\"`:         {"A": `a \b "c" $d \`},
	`A="a" 'b' c "d"`:               {"A": `abc "d"`},
	`A=it's`:                        {"A": "it's"},
	`A=a\ b\\c\ `:                   {"A": `a b\c `},
	"A=a\\\nb\nB=\"c\\\nd\ne\"":     {"A": "ab", "B": "cd\ne"},
	"A='open\nB=1":                  {"A": "open\nB=1"},
	"A=b\\":                         {"A": "b"},
	"\ufeffA=1\r\nB=\"2\"\r\n":      {"A": "1", "B": "2"},
	"export A=1\nexporter=a\\\r\nb": {"A": "1", "exporter": "ab"},
}

func TestParse(t *testing.T) {
	for text, want := range examples {
		if got := envfile.Parse(text); !maps.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzQuotedTextComesBack(f *testing.F) {
	for text := range examples {
		f.Add(text)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, text string) {
		envfile.Parse(text)
		want := map[string]string{"A": strings.ReplaceAll(text, "\r\n", "\n"), "B": "1"}
		if got := envfile.Parse(`A="` + escape.Replace(text) + "\"\nB=1"); !maps.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
