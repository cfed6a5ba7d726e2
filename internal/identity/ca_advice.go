package identity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Advise implements Request.
func (q CARequest) Advise(record Primary, now time.Time) []Notice {
	roots, err := As[*Roots](record)
	if err != nil {
		return nil
	}
	_, end := roots.Trust().Window()
	// Older CAs were made from earlier settings, so q says nothing about them.
	newCAs := roots.hasCAsMadeAt(now)

	var notices []Notice
	if newCAs && end.Before(roots.RotatedAt().Add(q.Validity)) {
		notices = append(notices, q.cappedNotice(end))
	}
	if end.Sub(now) < pki.Year && !roots.renewsInTime(now) {
		notices = append(notices, q.expiryNotice(end))
	}
	if newCAs && q.Issuer != nil {
		notices = append(notices, q.Issuer.withStoredChain(roots.issuer).notices(now)...)
	}
	return notices
}

// hasCAsMadeAt reports whether r's CAs were generated in the second of now.
func (r *Roots) hasCAsMadeAt(now time.Time) bool {
	generated := r.Change.Step != StepImported && r.Change.Step != StepRetired
	return generated && r.RotatedAt().Equal(now.Truncate(time.Second))
}

func (q CARequest) cappedNotice(end time.Time) Notice {
	return Notice{
		Argument: "validity",
		Title:    "CA lifetime is capped",
		Detail: fmt.Sprintf("A CA cannot outlive its root or issuer, so the first of cluster %q's CAs ends on %s, sooner than validity asks.",
			q.Cluster, end.Format(time.DateOnly)),
	}
}

func (q CARequest) expiryNotice(end time.Time) Notice {
	advice := "Nothing rotates by itself, and k3s refuses a rotation from an expired root. " +
		"Raise generation before then. If it is a root that expires, raise root_generation too."
	if q.Schedule.Rotates() {
		advice = "The schedule does not put that off, and k3s refuses a rotation from an expired root. " +
			"Shorten rotate_every. If it is a root that expires, add rotate_roots_every, or renew the issuer."
	}
	return Notice{
		Argument: "generation",
		Title:    "CAs expire within a year",
		Detail:   fmt.Sprintf("The first of cluster %q's CAs, or a root above it, ends on %s. %s", q.Cluster, end.Format(time.DateOnly), advice),
	}
}

// notices returns the warnings for CAs that the issuer has just signed.
func (i *Issuer) notices(now time.Time) []Notice {
	var notices []Notice
	signsClientCAs := slices.ContainsFunc(i.purposes, func(p Purpose) bool { return p != PurposeServer })
	if signsClientCAs {
		notices = append(notices, i.administratorsNotice())
	}
	if i.couldUseAnotherRoot(now) {
		notices = append(notices, i.chosenRootNotice())
	}
	if slices.ContainsFunc(i.chain, lacksKeyUsage) {
		notices = append(notices, i.keyUsageNotice())
	}
	return notices
}

func (i *Issuer) administratorsNotice() Notice {
	return Notice{
		Argument: "issuer",
		Title:    "The company's root vouches for cluster administrators",
		Detail: fmt.Sprintf("The issuer is above %v. Every certificate in a CA file is trusted, so anyone who can get a client certificate "+
			"under the company's root may act as an administrator or reach etcd, and CAs that share it accept each other's certificates. "+
			"Name only \"server\" to avoid that.", i.purposes),
	}
}

// couldUseAnotherRoot reports whether the user's file also holds a sound chain
// to another root certificate than the one in use.
func (i *Issuer) couldUseAnotherRoot(now time.Time) bool {
	return slices.ContainsFunc(i.candidates, func(chain issuerChain) bool {
		otherRoot := chain.complete() && !chain.top().Equal(i.chain.top())
		return otherRoot && chain.check(now) == nil
	})
}

func (i *Issuer) chosenRootNotice() Notice {
	root := i.chain.top()
	return Notice{
		Argument: "issuer",
		Title:    "The issuer has more than one valid root",
		Detail: fmt.Sprintf("The CAs use the root %q that expires on %s and has the SHA-256 fingerprint %s. "+
			"To use another, take this one out of certificate_pem. A cluster that already has this root needs new roots for that.",
			root.Subject, root.NotAfter.Format(time.DateOnly), pki.Fingerprint(root)),
	}
}

func (i *Issuer) keyUsageNotice() Notice {
	var subjects []string
	for _, cert := range i.chain {
		if lacksKeyUsage(cert) {
			subjects = append(subjects, strconv.Quote(cert.Subject.String()))
		}
	}
	return Notice{
		Argument: "issuer",
		Title:    "A company CA has no key usage",
		Detail: fmt.Sprintf("There is no key usage extension in %s. Kubernetes, kubectl and plain OpenSSL accept that. "+
			"Strict clients refuse the chain, among them `openssl verify -x509_strict` and Python 3.13 and later. "+
			"Turn off strict checking in such clients, or ask the CA's owner to renew it with keyCertSign.", strings.Join(subjects, " and ")),
	}
}
