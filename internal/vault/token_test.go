package vault

import (
	"errors"
	"strings"
	"testing"
)

func TestACredentialAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{"hvs.sesame", "hvs.sesame\n", "\ufeffhvs.sesame\r\n", "\n  hvs.sesame\t\n\n"} {
		if got, err := cleanCredential("token", "the file", []byte(text)); err != nil || got != "hvs.sesame" {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "\n", "token  hvs.sesame", "hvs.sesame\nhvs.other", `{"token":"hvs.sesame"}`} {
		_, err := cleanCredential("token", "the file", []byte(text))
		if !errors.Is(err, ErrDenied) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q gave %v, want a denial that does not quote it", text, err)
		}
	}
}

func FuzzCleanCredential(f *testing.F) {
	f.Add([]byte("\ufeffhvs.a\r\n"))
	f.Add([]byte("a\r\nX-Other: b"))
	f.Fuzz(func(t *testing.T, text []byte) {
		word, err := cleanCredential("token", "the file", text)
		if err == nil && (word == "" || strings.ContainsAny(word, " \r\n\x00")) {
			t.Errorf("%q cannot go in a header", word)
		}
	})
}
