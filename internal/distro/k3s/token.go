package k3s

import (
	"errors"
	"regexp"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ServerToken is a server's join token. See parseToken in k3s-io/k3s, pkg/clientaccess/token.go.
type ServerToken struct {
	// CAHash is empty if the token has none.
	CAHash   string
	Password pki.Secret
}

var (
	secureStart     = regexp.MustCompile(`^K10([0-9a-fA-F]{64})?::`)
	secureAnywhere  = regexp.MustCompile(`K10[0-9a-fA-F]{64}::`)
	bootstrapSecret = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
)

// gzipInBase64 is how a k0s join token starts.
const gzipInBase64 = "H4sI"

// ParseServerToken reads a token file as people save it. Of several lines, it
// takes the one that is a token with a hash. No error quotes the text.
func ParseServerToken(file pki.Secret) (ServerToken, error) {
	text, err := tokenLine(pki.PlainText(file.Reveal()))
	if err != nil {
		return ServerToken{}, err
	}
	token := ServerToken{Password: identity.TokenPassword(pki.NewSecret(text))}
	start := secureStart.FindStringSubmatch(text)
	switch {
	case start != nil:
		token.CAHash = strings.ToLower(start[1])
	case strings.HasPrefix(text, "K10"):
		return ServerToken{}, errors.New(`the token lacks the 64 hex digits and the "::" that follow K10; copy the whole token again`)
	case secureAnywhere.MatchString(text):
		return ServerToken{}, errors.New("there is a name or a quote before the token; keep only the token, which starts with K10")
	case strings.HasPrefix(text, gzipInBase64) && len(text) > identity.MaxPasswordLength:
		return ServerToken{}, errors.New("this looks like a k0s join token, and only k3s and RKE2 can be imported over their API; run import on a controller")
	}
	switch {
	case token.Password.IsZero():
		return ServerToken{}, errors.New("the token has no password; copy the whole token again")
	case bootstrapSecret.MatchString(token.Password.Reveal()):
		return ServerToken{}, errors.New("this is a bootstrap token, which joins only agents; use the token in a server's server/token")
	}
	if err := identity.ValidatePassword(token.Password); err != nil {
		return ServerToken{}, err
	}
	return token, nil
}

func tokenLine(text string) (string, error) {
	var lines, secure []string
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
		if secureStart.MatchString(line) {
			secure = append(secure, line)
		}
	}
	switch {
	case len(lines) == 0:
		return "", errors.New("it is empty; put the token from a server's server/token in it")
	case len(lines) == 1:
		return lines[0], nil
	case len(secure) == 1:
		return secure[0], nil
	}
	return "", errors.New("it has several lines, and no single one is a token with a CA hash; keep only the server's token, on one line")
}
