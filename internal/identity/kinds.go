package identity

import (
	"cmp"
	"slices"
	"strings"
)

// Kind is a kind of record, and the name of its secret under the cluster.
type Kind string

// The records of a cluster. KindCA and KindTrust are derived from KindRoots.
const (
	KindRoots       Kind = "roots"
	KindCA          Kind = "ca"
	KindTrust       Kind = "trust"
	KindServiceKeys Kind = "service-keys"
	KindServerToken Kind = "server-token"
	KindAgentToken  Kind = "agent-token"
)

// KindFounder names the secret that says which server founded the cluster. It is
// optional, holds no Record, and is written by a node.
const KindFounder Kind = "founder"

// KindStatus names the secret in which a server reports on the whole cluster. It
// too is optional, and holds no Record.
const KindStatus Kind = "status"

// KindCertificates is the class of a cluster's named certificates. No secret has this kind itself.
const KindCertificates Kind = "certificates"

// kindRow describes one class of secret.
type kindRow struct {
	// order is the kind's place in Kinds, from 1, or 0 if Kinds leaves it out.
	order int
	// derived lists the records that are made from this one and written with it.
	derived []Kind
	// decode reads a stored value. It is nil for a secret that holds no Record.
	decode decoder
}

//exhaustive:enforce
var kindTable = map[Kind]kindRow{
	KindRoots:        {order: 1, decode: decodeRoots, derived: []Kind{KindCA, KindTrust}},
	KindCA:           {order: 2, decode: decodeCA},
	KindTrust:        {order: 3, decode: decodeTrust},
	KindServiceKeys:  {order: 4, decode: decodeServiceKeys},
	KindServerToken:  {order: 5, decode: decodeToken},
	KindAgentToken:   {order: 6, decode: decodeToken},
	KindCertificates: {decode: decodeCertificate},
	KindFounder:      {},
	KindStatus:       {},
}

// Kinds lists the records that every cluster has.
func Kinds() []Kind {
	var kinds []Kind
	for kind, row := range kindTable {
		if row.order > 0 {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b Kind) int {
		return cmp.Compare(kindTable[a].order, kindTable[b].order)
	})
	return kinds
}

// Family lists the records that one resource writes: k, then those derived from it.
func (k Kind) Family() []Kind {
	return append([]Kind{k}, kindTable[k].derived...)
}

// CertificateKind is the Kind of the certificate called name.
func CertificateKind(name string) Kind { return KindCertificates + "/" + Kind(name) }

// Class returns k without its name: "certificates" for "certificates/web".
func (k Kind) Class() Kind {
	class, _, _ := strings.Cut(string(k), "/")
	return Kind(class)
}

// Name returns "web" for "certificates/web". It is empty for a kind of which a
// cluster has only one.
func (k Kind) Name() string {
	_, name, _ := strings.Cut(string(k), "/")
	return name
}
