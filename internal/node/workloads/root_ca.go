package workloads

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// RootCAName is the ConfigMap, in every namespace, from which pods get ca.crt.
// The leading controller manager writes the bundle that it read when it started.
const RootCAName = "kube-root-ca.crt"

// RootCA is one namespace's ConfigMap of that name.
type RootCA struct {
	Metadata struct {
		CreationTimestamp time.Time
		ManagedFields     []struct {
			Time     time.Time
			FieldsV1 struct {
				Data map[string]any `json:"f:data"`
			}
		}
	}
	Data struct {
		Bundle string `json:"ca.crt"`
	}
}

// changedAt returns when ca.crt last changed, by an API server's clock. It is zero
// if the ConfigMap does not say.
func (c RootCA) changedAt() time.Time {
	var changed time.Time
	for _, entry := range c.Metadata.ManagedFields {
		_, wroteBundle := entry.FieldsV1.Data["f:ca.crt"]
		if wroteBundle && entry.Time.After(changed) {
			changed = entry.Time
		}
	}
	return changed
}

// RootDates has, by a root's ID, a time since which every namespace has had that
// root. A ConfigMap tells only of its last change, which a later rotation moves.
type RootDates map[string]time.Time

func rootID(root *x509.Certificate) string { return pki.Fingerprint(root)[:16] }

// Undated returns the roots of a server's bundle that d has no date for. A bundle
// with one root has none that a retirement could ask about.
func (d RootDates) Undated(serverBundle []*x509.Certificate) []*x509.Certificate {
	roots := slices.DeleteFunc(slices.Clone(serverBundle), func(cert *x509.Certificate) bool { return !pki.SelfIssued(cert) })
	if len(roots) < 2 {
		return nil
	}
	return slices.DeleteFunc(roots, func(root *x509.Certificate) bool { return !d[rootID(root)].IsZero() })
}

// Dating finds the dates of a server's undated roots, one ConfigMap at a time.
type Dating struct {
	// Bundle is the server's, and Known has the dates that were noted before.
	Bundle []*x509.Certificate
	Known  RootDates
	Now    time.Time

	latest time.Time
	behind bool
}

// See takes in one namespace's ConfigMap, and reports whether to go on.
func (d *Dating) See(configMap RootCA) bool {
	published, _ := pki.ParseCertificates(configMap.Data.Bundle) // it then lacks every root
	for _, root := range d.Known.Undated(d.Bundle) {
		if !pki.Contains(published, root) {
			d.behind = true
		}
	}
	changed := configMap.changedAt()
	if changed.IsZero() {
		changed = d.Now
	}
	if changed.After(d.latest) {
		d.latest = changed
	}
	return !d.behind
}

// Result returns the dates of all roots in the bundle, or nil if some namespace
// does not have them all yet.
func (d *Dating) Result() RootDates {
	if d.behind || d.latest.IsZero() {
		return nil
	}
	dates := RootDates{}
	for _, cert := range d.Bundle {
		if known, found := d.Known[rootID(cert)]; found {
			dates[rootID(cert)] = known
		}
	}
	for _, root := range d.Known.Undated(d.Bundle) {
		dates[rootID(root)] = d.latest
	}
	return dates
}

// Arrival is when a namespace got a ca.crt that outlasts the step. The zero
// Arrival is that of a namespace whose pods the step cannot affect.
type Arrival struct {
	at time.Time
	// first is set if the ConfigMap has held nothing else since it was made.
	first bool
}

// ArrivalIn judges a namespace's ConfigMap. It fails if there is no telling when
// the new roots came, or if they have not.
func (l Loss) ArrivalIn(configMap RootCA, dates RootDates) (Arrival, error) {
	published, _ := pki.ParseCertificates(configMap.Data.Bundle)
	if !accepts(published, l.before, l.now) {
		// The user has given the API servers and the pods a CA of their own.
		return Arrival{}, nil
	}
	if !accepts(published, l.after, l.now) {
		return Arrival{}, fmt.Errorf("its ConfigMap %s does not have the new roots, which the controller manager is to put there", RootCAName)
	}
	changed := configMap.changedAt()
	arrival := Arrival{at: changed, first: changed.Equal(configMap.Metadata.CreationTimestamp)}
	// After two root rotations, a step may keep both new roots, and either will do.
	for _, root := range l.after {
		date := dates[rootID(root)]
		isEarlier := !date.IsZero() && (arrival.at.IsZero() || date.Before(arrival.at))
		if isEarlier && accepts(bundle{root}, l.after, l.now) {
			arrival = Arrival{at: date}
		}
	}
	if arrival.at.IsZero() {
		return Arrival{}, fmt.Errorf("its ConfigMap %s does not say when it last changed", RootCAName)
	}
	return arrival, nil
}
