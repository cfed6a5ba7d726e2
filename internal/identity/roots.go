package identity

import (
	"fmt"
	"maps"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Roots is the whole CA record, root keys included. Only Terraform reads it.
type Roots struct {
	Header
	CAInfo

	// issuer is the company CA that the current roots were made under, if any.
	issuer      *issuerID
	authorities map[Purpose]authority
}

// emptyRoots starts a record of generation 1, which has no CAs yet.
func emptyRoots(header Header, distribution Distribution) *Roots {
	return &Roots{
		Header:      header,
		CAInfo:      CAInfo{Distribution: distribution, RootGeneration: 1, RetireBefore: 1},
		authorities: map[Purpose]authority{},
	}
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
	trust := &Trust{Header: r.Header, CAInfo: r.CAInfo, Bundles: map[Purpose]string{}, Retired: map[Purpose]string{}}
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

// HasIssuer reports whether the current roots were made under a company's CA.
func (r *Roots) HasIssuer() bool { return r.issuer != nil }

func (r *Roots) withHeader(h Header) Primary { return r.copyWith(h) }

func (r *Roots) copyWith(h Header) *Roots {
	next := *r
	next.Header = h
	next.authorities = maps.Clone(r.authorities)
	return &next
}

// dropEntries changes r, so it is only for a record that is still being made.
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
		if _, err := a.highestCA(); err != nil {
			return fmt.Errorf("the %s CA: %w", purpose, err)
		}
	}
	return nil
}

// Describe implements Primary. Terraform state holds the summary, so any change
// to its wording would show as a difference in every plan.
func (r *Roots) Describe() (string, Impact) {
	impact := r.Change.impact()
	if impact == ImpactTokensChange && !r.Distribution.Shape().Kubernetes {
		impact = ImpactRollingRestart // there are no join tokens to change
	}
	return r.summary(r.describeStep()), impact
}

func (r *Roots) describeStep() string {
	effect := r.describeEffect()
	revoked := "nothing is revoked"
	if r.Change.Retires {
		revoked = r.describeRetirement()
	}
	step := r.Change.Step
	switch {
	case step == StepCreated:
		return fmt.Sprintf("new CAs for %s", r.Distribution)
	case step == StepImported:
		return fmt.Sprintf("the CAs of a running %s cluster, unchanged", r.Distribution)
	case step == StepRetired:
		return revoked
	case r.Change.Outage:
		return "new roots that the old ones do not vouch for; every node and client needs the new CAs at once, and " + effect
	case step == StepNewRoots && r.issuer != nil:
		return fmt.Sprintf("new roots, with the company's above %v; old and new trust each other, %s, and %s", r.issuer.Purposes, effect, revoked)
	case step == StepNewRoots:
		return fmt.Sprintf("new roots, vouched for by the old ones; %s, and %s", effect, revoked)
	case r.Distribution.TakesChains():
		return fmt.Sprintf("new signing CAs under the same roots; %s, and %s", effect, revoked)
	}
	return "the CA certificates are renewed on the same keys; join tokens carry the new one, and " + revoked
}

func (r *Roots) describeEffect() string {
	switch {
	case !r.Distribution.Shape().Kubernetes:
		return "members restart one at a time"
	case r.Change.NewHash:
		return "the CA hash in join tokens changes"
	}
	return "the CA hash stays"
}

func (r *Roots) describeRetirement() string {
	what := fmt.Sprintf("roots that served only generations below %d are retired, with every certificate under them", r.RetireBefore)
	if r.issuer != nil {
		what += ", but whatever was ever signed under the company's current root stays valid"
	}
	return what
}
