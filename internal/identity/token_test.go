package identity_test

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func tokenRequest(generation int, password string) identity.TokenRequest {
	return identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: generation, Password: pki.NewSecret(password)}
}

func TestTokensKeepTheirHistory(t *testing.T) {
	const own = `a:b,"c" <d>`
	first := step[*identity.Token](t, tokenRequest(1, own), nil)
	second := step[*identity.Token](t, tokenRequest(2, ""), first)
	third := step[*identity.Token](t, tokenRequest(3, ""), second)
	if pkitest.Must(third.At(1)).Reveal() != own || third.GenerationOf(second.Current()) != 2 || third.Passwords[0].Since.IsZero() {
		t.Error("an earlier password or its date is lost")
	}
	if got := first.Secure("abc").Reveal(); got != "K10abc::server:"+own {
		t.Errorf("secure form %q", got)
	}
	wantRefusal(t, tokenRequest(2, own), first, "token_wo", "generation 1")
	wantRefusal(t, tokenRequest(4, own), third, "token_wo", "generation 1")
	if notices := tokenRequest(1, own).Advise(first, now().Now); len(notices) != 1 || !strings.Contains(notices[0].Title, "short") {
		t.Errorf("a short token_wo gets the warnings %v", notices)
	}
	if notices := tokenRequest(3, "other").Advise(third, now().Now); len(notices) != 1 {
		t.Errorf("an ignored token_wo gets the warnings %v", notices)
	}
}

func TestPasswordsThatK3sWouldMisread(t *testing.T) {
	for text, want := range map[string]string{
		"abcdef.0123456789abcdef": "bootstrap token", "K10secret": "starts with K10", "marker\n": "white space",
		"mar\nker": "line break", "\ufeffmarker": "byte order mark", strings.Repeat("x", 513): "longer than",
	} {
		_, _, err := identity.Next(tokenRequest(1, text), nil, now())
		if pkitest.WantError(t, err, want); strings.Contains(err.Error(), text) {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
	pkitest.WantError(t, identity.ValidatePassword(pki.Secret{}), "empty")
}

func FuzzTokenPassword(f *testing.F) {
	f.Add("a::b:c")
	f.Add("0123abcd")
	f.Fuzz(func(t *testing.T, text string) {
		password := pki.NewSecret(text)
		if identity.ValidatePassword(password) != nil {
			return
		}
		for _, form := range []string{text, identity.SecureToken(identity.KindAgentToken, "abc", password).Reveal()} {
			if got := identity.TokenPassword(pki.NewSecret("\ufeff" + form + "\r\n")); !got.Equal(password) {
				t.Errorf("%q is read as %q", form, got.Reveal())
			}
		}
	})
}
