package identity

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Token holds a join password and all earlier ones.
type Token struct {
	Header

	// Passwords has one entry for each generation, the current one last. None is
	// ever dropped: an etcd snapshot opens only with the password of its day.
	Passwords []Password
	// Pending marks a password that the cluster may not know yet. An imported
	// cluster gets one if its agents used the server's, and two if it runs k0s.
	Pending bool
	// salt keeps the record's checksum, which is no secret, from confirming a
	// guess at a weak password.
	salt string
}

// Password is one generation of a token.
type Password struct {
	Text pki.Secret
	// Since is when it was stored. The cluster took it some time later.
	Since time.Time
}

// ErrSameTokens is why a cluster's two passwords may not be equal.
var ErrSameTokens = errors.New("the agent token equals the server token, so any agent could download the CA keys; rotate one of them to another value")

// Current returns the current password.
func (t *Token) Current() pki.Secret { return t.Passwords[len(t.Passwords)-1].Text }

// At returns the password of a generation.
func (t *Token) At(generation int) (pki.Secret, error) {
	if generation < 1 || generation > len(t.Passwords) {
		return pki.Secret{}, fmt.Errorf("the %s of cluster %q has generations 1 to %d, not %d", t.Kind, t.Cluster, len(t.Passwords), generation)
	}
	return t.Passwords[generation-1].Text, nil
}

// GenerationOf returns the generation whose password is text, or 0.
func (t *Token) GenerationOf(text pki.Secret) int {
	return slices.IndexFunc(t.Passwords, func(p Password) bool { return p.Text.Equal(text) }) + 1
}

// Secure returns the current password in K10 form, which pins the cluster's CA.
func (t *Token) Secure(caHash string) pki.Secret { return SecureToken(t.Kind, caHash, t.Current()) }

// SecureToken returns a password of a token of the given kind in K10 form.
func SecureToken(kind Kind, caHash string, password pki.Secret) pki.Secret {
	user := "server"
	if kind == KindAgentToken {
		user = "node"
	}
	return pki.NewSecret("K10" + caHash + "::" + user + ":" + password.Reveal())
}

// TokenPassword returns the password in the text of a token file, which may be
// in K10 form and have white space or a byte order mark around it.
func TokenPassword(file pki.Secret) pki.Secret {
	text := strings.TrimSpace(strings.TrimPrefix(file.Reveal(), "\ufeff"))
	if _, credentials, secure := strings.Cut(text, "::"); secure && strings.HasPrefix(text, "K10") {
		text = credentials
		if _, password, named := strings.Cut(credentials, ":"); named {
			text = password
		}
	}
	return pki.NewSecret(text)
}

// MaxPasswordLength is the longest password, in bytes.
const MaxPasswordLength = 512

var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// ValidatePassword refuses text that k3s would misread as a password. Its
// errors do not quote the text.
func ValidatePassword(password pki.Secret) error {
	text := password.Reveal()
	switch {
	case text == "":
		return errors.New("the token is empty, and k3s would invent one of its own; give a password, or none to have one made")
	case len(text) > MaxPasswordLength:
		return fmt.Errorf("the token is longer than %d bytes; use a shorter one", MaxPasswordLength)
	case strings.HasPrefix(text, "K10"):
		return errors.New("the token starts with K10, which k3s reads as the start of a CA hash; give only the password, which in a full token follows \"::server:\" or \"::node:\"")
	case bootstrapToken.MatchString(text):
		return errors.New("the token has the shape of a bootstrap token (6 characters, a dot, 16 characters), with which a k3s server cannot start; use `openssl rand -hex 32`")
	case strings.TrimSpace(text) != text:
		return errors.New("the token starts or ends with white space, which k3s strips in some places only; remove it, for example with trimspace()")
	case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("the token holds a line break, byte order mark or other unprintable character; remove it")
	}
	return nil
}

func newPassword() pki.Secret {
	var random [32]byte
	_, _ = rand.Read(random[:]) // it never fails
	return pki.NewSecret(hex.EncodeToString(random[:]))
}

// Family implements Primary.
func (t *Token) Family() []Record { return []Record{t} }

func (t *Token) withHeader(h Header) Primary {
	next := *t
	next.Header = h
	return &next
}

func (t *Token) verify() error {
	if len(t.Passwords) != t.Generation {
		return errors.New("history does not have one entry for each generation")
	}
	for _, password := range t.Passwords {
		if err := ValidatePassword(password.Text); err != nil {
			return err
		}
	}
	return nil
}

// Describe implements Primary.
func (t *Token) Describe() (string, Impact) {
	who := strings.TrimSuffix(string(t.Kind), "-token")
	impact, what := ImpactNone, "a new password for joining "+who+"s"
	switch {
	case t.Generation > 1:
		impact, what = ImpactTokensChange, what+"; once the nodes have followed, the old one is refused but kept in the history"
	case t.Pending && t.Kind == KindServerToken:
		impact, what = ImpactTokensChange, what+", which the imported cluster learns from `k3spki install` or `k3spki sync`"
	case t.Pending:
		impact, what = ImpactTokensChange, "a separate password for agents, which the imported cluster learns from `k3spki sync`"
	case t.Change.Step == StepImported:
		what = "the " + who + " password of a running cluster, unchanged"
	}
	return fmt.Sprintf("Generation %d: %s.", t.Generation, what), impact
}

// TokenRequest is the configuration of a server or agent token.
type TokenRequest struct {
	// Kind is KindServerToken or KindAgentToken.
	Kind       Kind
	Cluster    string
	Owner      string
	Generation int
	// Password is the user's own, for the next generation made. Empty means random.
	Password pki.Secret
}

// Target implements Request.
func (q TokenRequest) Target() Target {
	return Target{Kind: q.Kind, Cluster: q.Cluster, Owner: q.Owner, Generation: q.Generation}
}

// Counterpart is the kind of the cluster's other token.
func (q TokenRequest) Counterpart() Kind {
	if q.Kind == KindServerToken {
		return KindAgentToken
	}
	return KindServerToken
}

// RefuseShared is the refusal of a password that the other token has too.
func (q TokenRequest) RefuseShared() error {
	return Refuse("token_wo", "Servers and agents would share a password",
		"token_wo is also a password of the %s of cluster %q, so any agent could download the CA keys. Give each token its own value, or remove token_wo to have one made.",
		q.Counterpart(), q.Cluster)
}

// shortPassword is the length below which a password earns a warning.
const shortPassword = 16

// Advise implements Request.
func (q TokenRequest) Advise(record Primary, _ time.Time) []Notice {
	token, err := As[*Token](record)
	switch {
	case err != nil || q.Password.IsZero():
		return nil
	case q.Password.Equal(token.Current()) && len(q.Password.Reveal()) < shortPassword:
		return []Notice{{"token_wo", "token_wo is short", fmt.Sprintf(
			"The %s of cluster %q has fewer than %d characters, and anyone who reaches a server can guess at it. Use `openssl rand -hex 32`, or rotate without token_wo.",
			q.Kind, q.Cluster, shortPassword)}}
	case q.Password.Equal(token.Current()):
		return nil
	}
	return []Notice{{"token_wo", "token_wo is not the stored token", fmt.Sprintf(
		"Generation %d of the %s of cluster %q has another password, and keeps it. Set generation = %d to rotate to token_wo.",
		token.Generation, q.Kind, q.Cluster, token.Generation+1)}}
}

func (q TokenRequest) first(at Attempt) (Primary, error) {
	return q.extend(firstHeader(q.Target(), StepCreated, at.Now), &Token{})
}

func (TokenRequest) amend(stored Primary, _ Attempt) (Primary, error) { return stored, nil }

func (q TokenRequest) successor(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*Token](stored)
	if err != nil {
		return nil, err
	}
	if used := old.GenerationOf(q.Password); used != 0 {
		return nil, Refuse("token_wo", "The rotation would reuse a token",
			"token_wo is the same value as in generation %d, so whoever knew it could still join. Give a new value, or remove token_wo to have one made.", used)
	}
	next, err := q.extend(old.rotated(Change{Step: StepRotated}, at.Now), old)
	if err == nil && !fits(next, at) {
		err = Refuse("generation", "The token record would be too large",
			"Generation %d of cluster %q would pass the 64 KiB that a secret holds, and old passwords are never dropped. Keep generation = %d.", next.Generation, q.Cluster, old.Generation)
	}
	return next, err
}

func (q TokenRequest) extend(header Header, old *Token) (*Token, error) {
	password := q.Password
	if password.IsZero() {
		password = newPassword()
	}
	if err := ValidatePassword(password); err != nil {
		return nil, Refuse("token_wo", "k3s would misread this token", "%s.", sentence(err))
	}
	return &Token{
		Header: header, salt: randomText(),
		Passwords: append(slices.Clone(old.Passwords), Password{Text: password, Since: header.UpdatedAt}),
	}, nil
}
