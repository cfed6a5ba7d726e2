package k3s_test

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

var (
	tokenHash   = strings.Repeat("ab", 32)
	secureToken = "K10" + tokenHash + "::server:mark:er"
)

func TestATokenFileWorksAsPeopleSaveIt(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(secureToken+"\r\n", ""), "\x00") + "\x00"
	for text, wantHash := range map[string]string{
		secureToken:                     tokenHash,
		secureToken + "\n":              tokenHash,
		"\ufeff" + secureToken + "\r\n": tokenHash,
		"\n  " + secureToken + " \n\n":  tokenHash,
		"# prod\r" + secureToken + "\r": tokenHash,
		utf16:                           tokenHash,
		"K10" + strings.ToUpper(tokenHash) + "::node:mark:er": tokenHash,
		"K10::server:mark:er": "",
		"\ufeffmark:er\r\n":   "",
	} {
		token, err := k3s.ParseServerToken(pki.NewSecret(text))
		if err != nil || token.CAHash != wantHash || token.Password.Reveal() != "mark:er" {
			t.Errorf("%q: got %q and %q: %v", text, token.CAHash, token.Password.Reveal(), err)
		}
	}
}

func TestAnUnusableTokenIsExplainedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n":                                          "empty",
		"K10abc::server:marker":                         "64 hex digits",
		"K10" + tokenHash + "::server:":                 "no password",
		"K3S_TOKEN=" + secureToken:                      "keep only the token",
		`"` + secureToken + `"`:                         "keep only the token",
		secureToken + "\n" + secureToken:                "several lines",
		"marker\nmarker":                                "several lines",
		"mark\x00er":                                    "unprintable",
		"K10" + tokenHash + "::marker.0123456789abcdef": "bootstrap token",
		"H4sI" + strings.Repeat("marker", 200):          "k0s",
	} {
		_, err := k3s.ParseServerToken(pki.NewSecret(text))
		pkitest.WantError(t, err, want)
		if strings.Contains(err.Error(), "marker") || strings.Contains(err.Error(), "mark:er") {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
}

func FuzzParseServerToken(f *testing.F) {
	f.Add(secureToken + "\r\n")
	f.Add("\xff\xfea\x00")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := k3s.ParseServerToken(pki.NewSecret(text))
		if err != nil {
			return
		}
		again, err := k3s.ParseServerToken(identity.SecureToken(identity.KindServerToken, token.CAHash, token.Password))
		if err != nil || again.CAHash != token.CAHash || !again.Password.Equal(token.Password) {
			t.Errorf("%q does not survive being written and read: %v", text, err)
		}
	})
}
