package served

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Handshake is what one listener has shown, beside what the node's files say.
type Handshake struct {
	// Listener names it in a message, as in "the kubelet at 127.0.0.1:10250".
	Listener string
	Part     Part
	// Leaf is the certificate that it served. It is nil if Err is set.
	Leaf *x509.Certificate
	Err  error
	// OnDisk is the listener's own file, or nil. Bundle is its CA file, the signer first.
	OnDisk *x509.Certificate
	Bundle []*x509.Certificate
}

// Findings is empty if the listener serves its file, which is watched, or else a
// valid certificate from the present CA: some listeners issue their own as they run.
func (h Handshake) Findings(now time.Time) []Finding {
	finding := func(kind Kind, format string, args ...any) []Finding {
		return []Finding{{Kind: kind, Part: h.Part, Text: fmt.Sprintf(format, args...)}}
	}
	if h.Err != nil {
		return finding(Unchecked, "the certificate of %s is unchecked: %v", h.Listener, h.Err)
	}
	issuer := slices.IndexFunc(h.Bundle, func(ca *x509.Certificate) bool { return pki.Issued(ca, h.Leaf) })
	switch {
	case h.Leaf.Equal(h.OnDisk):
		return nil
	case issuer < 0:
		return finding(Unrecognized, "%s serves a certificate that is not from this node's CA, but from %.100q", h.Listener, h.Leaf.Issuer.String())
	case issuer > 0:
		return finding(Stale, "%s serves a certificate from an earlier CA", h.Listener)
	case now.After(h.Leaf.NotAfter):
		return finding(Stale, "%s serves a certificate that has expired", h.Listener)
	}
	return nil
}
