package identity

import (
	"fmt"
	"maps"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Roots is the whole CA record, root keys included. Only Terraform reads it.
type Roots struct {
	Header
	Lineup

	// issuer is the company CA that the current roots were made under, if any.
	issuer      *issuerMark
	authorities map[Purpose]authority
}

// CA derives the record that servers read.
func (r *Roots) CA() *CA {
	ca := &CA{Trust: *r.Trust(), Keys: map[Purpose]pki.Secret{}}
	ca.Kind = KindCA
	for purpose, a := range r.authorities {
		ca.Keys[purpose] = a.key
	}
	return ca
}

// Trust derives the record that everyone reads.
func (r *Roots) Trust() *Trust {
	trust := &Trust{Header: r.Header, Lineup: r.Lineup, Bundles: map[Purpose]string{}, Retired: map[Purpose]string{}}
	trust.Kind = KindTrust
	for purpose, a := range r.authorities {
		trust.Bundles[purpose] = a.bundle(r.RetireBefore)
		if retired := a.retiredBundle(r.RetireBefore); retired != "" {
			trust.Retired[purpose] = retired
		}
	}
	return trust
}

// Family implements Primary.
func (r *Roots) Family() []Record { return []Record{r, r.CA(), r.Trust()} }

func (r *Roots) withHeader(h Header) Primary { return r.copyWith(h) }

func (r *Roots) copyWith(h Header) *Roots {
	next := *r
	next.Header, next.authorities = h, maps.Clone(r.authorities)
	return &next
}

// dropEntries is for a record that is still being made.
func (r *Roots) dropEntries(drop func(entry) bool) {
	for purpose, a := range r.authorities {
		r.authorities[purpose] = a.without(drop)
	}
}

func (r *Roots) verify() error {
	if err := r.CA().verify(); err != nil {
		return err
	}
	for purpose, a := range r.authorities {
		if _, err := a.top(); err != nil {
			return fmt.Errorf("the %s CA: %w", purpose, err)
		}
	}
	return nil
}

// Describe implements Primary.
func (r *Roots) Describe() (string, Impact) {
	revoked := "nothing is revoked"
	if r.Change.Retires {
		revoked = r.retirement()
	}
	hash := "the CA hash stays"
	switch {
	case !r.Distribution.Shape().Kubernetes:
		hash = "members restart one at a time"
	case r.Change.NewHash:
		hash = "the CA hash in join tokens changes"
	}
	var what string
	switch step := r.Change.Step; {
	case step == StepCreated:
		what = fmt.Sprintf("new CAs for %s", r.Distribution)
	case step == StepImported:
		what = fmt.Sprintf("the CAs of a running %s cluster, unchanged", r.Distribution)
	case step == StepRetired:
		what = revoked
	case r.Change.Outage:
		what = "new roots that the old ones do not vouch for; every node and client needs the new CAs at once, and " + hash
	case step == StepNewRoots && r.issuer != nil:
		what = fmt.Sprintf("new roots, with the company's above %v; old and new trust each other, %s, and %s", r.issuer.Purposes, hash, revoked)
	case step == StepNewRoots:
		what = fmt.Sprintf("new roots, vouched for by the old ones; %s, and %s", hash, revoked)
	case r.Distribution.TakesChains():
		what = fmt.Sprintf("new signing CAs under the same roots; %s, and %s", hash, revoked)
	default:
		what = "the CA certificates are renewed on the same keys; join tokens carry the new one, and " + revoked
	}
	impact := r.Change.impact()
	if !r.Distribution.Shape().Kubernetes && impact == ImpactTokensChange {
		impact = ImpactRollingRestart // it has no tokens
	}
	return fmt.Sprintf("Generation %d: %s.", r.Generation, what), impact
}

func (r *Roots) retirement() string {
	what := fmt.Sprintf("roots that served only generations below %d are retired, with every certificate under them", r.RetireBefore)
	if r.issuer != nil {
		what += ", but whatever was ever signed under the company's current root stays valid"
	}
	return what
}
