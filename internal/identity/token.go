package identity

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Token holds a join password and all earlier ones.
type Token struct {
	Header

	// Passwords has one entry for each generation, the current one last. None is
	// ever dropped, because restoring an etcd snapshot takes the password from when
	// it was saved. See storageKey and decrypt in k3s-io/k3s, pkg/cluster/encrypt.go.
	Passwords []Password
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

// Describe implements Primary. Terraform state holds the summary, so its wording is fixed.
func (t *Token) Describe() (string, Impact) {
	impact := ImpactNone
	if t.Generation > 1 || t.Pending {
		impact = ImpactTokensChange
	}
	return t.summary(t.describeStep()), impact
}

func (t *Token) describeStep() string {
	role := strings.TrimSuffix(string(t.Kind), "-token")
	newPassword := "a new password for joining " + role + "s"
	switch {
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
