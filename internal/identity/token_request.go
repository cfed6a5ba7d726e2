package identity

import (
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// TokenRequest is the configuration of a server or agent token.
type TokenRequest struct {
	Policy

	// Kind is KindServerToken or KindAgentToken.
	Kind       Kind
	Cluster    string
	Owner      string
	Generation int
	Incident   Label
	// Password is the user's own, for the next generation made. Empty means random.
	Password pki.Secret
	// Keep is how many of the newest passwords stay in the record. 0 means all.
	Keep int
}

// Target implements Request.
func (q TokenRequest) Target() Target {
	return Target{Policy: q.Policy, Kind: q.Kind, Cluster: q.Cluster, Owner: q.Owner, Generation: q.Generation, Incident: q.Incident}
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
		"token_wo is also a password of the %s of cluster %q, so any agent could download the CA keys. "+
			"Give each token its own value, or remove token_wo to have one made.",
		q.Counterpart(), q.Cluster)
}

// shortPassword is the length below which a password gets a warning.
const shortPassword = 16

// Advise implements Request.
func (q TokenRequest) Advise(record Primary, _ time.Time) []Notice {
	token, err := As[*Token](record)
	if err != nil || q.Password.IsZero() || IsOutline(token) {
		return nil
	}
	if !q.Password.Equal(token.Current()) {
		return []Notice{{
			Argument: "token_wo",
			Title:    "token_wo is not the stored token",
			Detail: fmt.Sprintf("Generation %d of the %s of cluster %q has another password, and keeps it. Set generation = %d to rotate to token_wo.",
				token.Generation, q.Kind, q.Cluster, token.Generation+1),
		}}
	}
	if len(q.Password.Reveal()) < shortPassword {
		return []Notice{{
			Argument: "token_wo",
			Title:    "token_wo is short",
			Detail: fmt.Sprintf("The %s of cluster %q has fewer than %d characters, and anyone who reaches a server can guess at it. "+
				"Use `openssl rand -hex 32`, or rotate without token_wo.", q.Kind, q.Cluster, shortPassword),
		}}
	}
	return nil
}

func (q TokenRequest) create(at Attempt) (Primary, error) {
	return q.newToken(firstHeader(q.Target(), StepCreated, at.Now), nil)
}

// amend gives up the passwords beyond Keep.
func (q TokenRequest) amend(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*Token](stored)
	if err != nil {
		return nil, err
	}
	if err := q.checkKeep(); err != nil {
		return nil, err
	}
	next := old.keeping(q.Keep)
	if next == old {
		return stored, nil
	}
	next.Header = old.nextSerial(Change{Step: StepRetired, Retires: true}, at.Now)
	return next, nil
}

func (q TokenRequest) rotate(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*Token](stored)
	if err != nil {
		return nil, err
	}
	if used := old.GenerationOf(q.Password); used != 0 {
		return nil, Refuse("token_wo", "The rotation would reuse a token",
			"token_wo is the same value as in generation %d, so whoever knew it could still join. "+
				"Give a new value, or remove token_wo to have one made.", used)
	}
	next, err := q.newToken(old.nextGeneration(Change{Step: StepRotated}, at.Now), old.Passwords)
	if err != nil {
		return nil, err
	}
	next.givenUp = old.givenUp
	next = next.keeping(q.Keep)
	if err := next.checkRoom(); err != nil {
		return nil, err
	}
	return next, nil
}

// newToken makes a record that holds history and then one new password.
func (q TokenRequest) newToken(header Header, history []Password) (*Token, error) {
	if err := q.checkKeep(); err != nil {
		return nil, err
	}
	password := q.Password
	if password.IsZero() {
		password = randomPassword()
	}
	if err := ValidatePassword(password); err != nil {
		return nil, refuseBecause("token_wo", "k3s would misread this token", err)
	}
	current := Password{Text: password, Since: header.UpdatedAt}
	return &Token{
		Header:    header,
		Passwords: append(slices.Clone(history), current),
		salt:      randomText(),
	}, nil
}
