package distro

import (
	"strings"
	"testing"
)

func TestArgumentsInEveryForm(t *testing.T) {
	words := []string{"a=1", " --b_c='2'", "d+=3", "--e", "4", "--switch", "--f-=5=6", "stray", "--last"}
	var got []string
	for _, argument := range (Argument{}).With(words) {
		got = append(got, argument.Name+":"+argument.Value)
	}
	if want := "a:1 b-c:2 d:3 e:4 f:5=6"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("--tls-cert-file /a --v=2 key+=b")
	f.Fuzz(func(t *testing.T, text string) {
		for _, argument := range (Argument{}).With(strings.Fields(text)) {
			if strings.Contains(argument.Name, "=") {
				t.Errorf("the name %q holds a value", argument.Name)
			}
		}
	})
}
