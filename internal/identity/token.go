package identity

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Token holds a join password and earlier ones.
type Token struct {
	Header

	// Passwords has one entry for each generation from Oldest, the current one last. One is
	// dropped only on request, because restoring an etcd snapshot takes the password from
	// when it was saved. See storageKey and decrypt in k3s-io/k3s, pkg/cluster/encrypt.go.
	Passwords []Password
	// givenUp is how many of the first generations Passwords lacks.
	givenUp int
	// Pending marks a password that the cluster may not know yet. An imported
	// cluster gets one if its agents used the server's, and two if it runs k0s.
	Pending bool
	// salt keeps the record's checksum, which is not a secret, from confirming a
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
	place := generation - t.Oldest()
	if place >= 0 && place < len(t.Passwords) {
		return t.Passwords[place].Text, nil
	}
	missing := fmt.Sprintf("the %s of cluster %q has generations %d to %d, not %d", t.Kind, t.Cluster, t.Oldest(), t.Generation, generation)
	if generation >= 1 && place < 0 {
		missing += ", which was given up with keep_passwords"
	}
	return pki.Secret{}, errors.New(missing)
}

// GenerationOf returns the generation whose password is text, or 0.
func (t *Token) GenerationOf(text pki.Secret) int {
	place := slices.IndexFunc(t.Passwords, func(p Password) bool { return p.Text.Equal(text) })
	if place < 0 {
		return 0
	}
	return t.Oldest() + place
}

// Secure returns the current password in K10 form, which pins the cluster's CA.
func (t *Token) Secure(caHash string) pki.Secret { return SecureToken(t.Kind, caHash, t.Current()) }

// Family implements Primary.
func (t *Token) Family() []Record { return []Record{t} }

func (t *Token) withHeader(h Header) Primary {
	next := *t
	next.Header = h
	return &next
}

func (t *Token) verify() error {
	if t.givenUp < 0 || t.givenUp+len(t.Passwords) != t.Generation {
		return errors.New("history does not have one entry for each generation")
	}
	for _, password := range t.Passwords {
		if err := ValidatePassword(password.Text); err != nil {
			return err
		}
	}
	return nil
}

// Describe implements Primary. Terraform state holds the summary, so its wording is fixed.
func (t *Token) Describe() (string, Impact) {
	impact := ImpactNone
	if t.Generation > 1 || t.Pending {
		impact = ImpactTokensChange
	}
	if t.Change.Retires {
		impact = ImpactDropsTrust
	}
	what := t.describeStep()
	if t.givenUp > 0 {
		what += fmt.Sprintf("; the passwords of generations below %d are given up", t.Oldest())
	}
	return t.summary(what), impact
}

func (t *Token) describeStep() string {
	role := strings.TrimSuffix(string(t.Kind), "-token")
	newPassword := "a new password for joining " + role + "s"
	switch {
	case t.Change.Step == StepRetired:
		return "the " + role + " password stays"
	case t.Generation > 1:
		return newPassword + "; once the nodes have followed, the old one is refused but kept in the history"
	case t.Pending && t.Kind == KindServerToken:
		return newPassword + ", which the imported cluster learns from `k3spki install` or `k3spki sync`"
	case t.Pending:
		return "a separate password for agents, which the imported cluster learns from `k3spki sync`"
	case t.Change.Step == StepImported:
		return "the " + role + " password of a running cluster, unchanged"
	}
	return newPassword
}
