package identity

import (
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// The types in this file are the stored format. Their names in JSON never change.

// decoder reads one kind of record, given its JSON both as text and parsed.
type decoder func(data []byte, fields object) (Record, error)

type rootsWire struct {
	Header
	CAInfo

	Issuer      *issuerID                 `json:"issuer,omitempty"`
	Authorities map[Purpose]authorityWire `json:"authorities"`
}

type authorityWire struct {
	Key          string      `json:"key"`
	RootKey      string      `json:"root_key,omitempty"`
	Imported     string      `json:"imported,omitempty"`
	Certificates []entryWire `json:"certificates,omitempty"`
}

type entryWire struct {
	Role  certRole `json:"role"`
	Until int      `json:"until,omitempty"`
	DER   []byte   `json:"der"`
}

func (r *Roots) wire() any {
	w := rootsWire{Header: r.Header, CAInfo: r.CAInfo, Issuer: r.issuer, Authorities: map[Purpose]authorityWire{}}
	for purpose, a := range r.authorities {
		w.Authorities[purpose] = a.wire()
	}
	return w
}

func (a authority) wire() authorityWire {
	w := authorityWire{
		Key:      pki.CompactKey(a.key).Reveal(),
		RootKey:  pki.CompactKey(a.rootKey).Reveal(),
		Imported: a.imported,
	}
	if a.imported != "" {
		return w // the file holds the certificates
	}
	for _, e := range a.entries {
		w.Certificates = append(w.Certificates, entryWire{Role: e.role, Until: e.until, DER: e.cert.Raw})
	}
	return w
}

func decodeRoots(data []byte, _ object) (Record, error) {
	var w rootsWire
	if err := unmarshal(data, &w); err != nil {
		return nil, err
	}
	roots := &Roots{Header: w.Header, CAInfo: w.CAInfo, issuer: w.Issuer, authorities: map[Purpose]authority{}}
	for _, purpose := range w.Distribution.Purposes() {
		a, err := w.Authorities[purpose].decode()
		if err != nil {
			return nil, fmt.Errorf("the %s CA: %w", purpose, err)
		}
		roots.authorities[purpose] = a
	}
	return roots, nil
}

func (w authorityWire) decode() (authority, error) {
	key, err := pki.ExpandKey(pki.NewSecret(w.Key))
	if err != nil {
		return authority{}, err
	}
	if w.Imported != "" {
		return importAuthority(w.Imported, key)
	}
	if len(w.Certificates) == 0 {
		return authority{}, errors.New("it has no certificate")
	}
	var entries []entry
	for _, e := range w.Certificates {
		cert, err := x509.ParseCertificate(e.DER)
		if err != nil {
			return authority{}, fmt.Errorf("a certificate is damaged: %w", err)
		}
		entries = append(entries, entry{role: e.Role, until: e.Until, cert: cert})
	}
	rootKey, err := pki.ExpandKey(pki.NewSecret(w.RootKey))
	if err != nil {
		return authority{}, err
	}
	return authority{entries: entries, key: key, rootKey: rootKey}, nil
}

// field names a CA's file in the ca and trust records, such as etcd_peer_ca_key.
// Each is a top-level string, which is all that Packer can read.
func field(purpose Purpose, part string) string {
	return strings.ReplaceAll(string(purpose), "-", "_") + "_ca_" + part
}

type trustWire struct {
	Header
	CAInfo
}

func (t *Trust) wire() any { return t.fields() }

func (t *Trust) fields() object {
	fields, _ := toObject(trustWire{Header: t.Header, CAInfo: t.CAInfo}) // plain data always encodes
	for purpose, bundle := range t.Bundles {
		fields[field(purpose, "crt")] = bundle
	}
	for purpose, bundle := range t.Retired {
		fields[field(purpose, "retired")] = bundle
	}
	return fields
}

func decodeTrust(data []byte, fields object) (Record, error) { return readTrust(data, fields) }

func readTrust(data []byte, fields object) (*Trust, error) {
	var w trustWire
	if err := unmarshal(data, &w); err != nil {
		return nil, err
	}
	trust := &Trust{Header: w.Header, CAInfo: w.CAInfo, Bundles: map[Purpose]string{}, Retired: map[Purpose]string{}}
	for _, purpose := range w.Distribution.Purposes() {
		trust.Bundles[purpose] = fields.text(field(purpose, "crt"))
		if retired := fields.text(field(purpose, "retired")); retired != "" {
			trust.Retired[purpose] = retired
		}
	}
	return trust, nil
}

func (c *CA) wire() any {
	fields := c.fields()
	for purpose, key := range c.Keys {
		fields[field(purpose, "key")] = key.Reveal()
	}
	return fields
}

func decodeCA(data []byte, fields object) (Record, error) {
	trust, err := readTrust(data, fields)
	if err != nil {
		return nil, err
	}
	ca := &CA{Trust: *trust, Keys: map[Purpose]pki.Secret{}}
	for purpose := range trust.Bundles {
		ca.Keys[purpose] = pki.NewSecret(fields.text(field(purpose, "key")))
	}
	return ca, nil
}

type serviceKeysWire struct {
	Header

	ServiceKey        string `json:"service_key"`
	NextKey           string `json:"next_service_key,omitempty"`
	ServingKubeletKey string `json:"serving_kubelet_key"`
	ClientKubeletKey  string `json:"client_kubelet_key"`
	RetireBefore      int    `json:"retire_before,string"`
	Generations       []int  `json:"key_generations"`
	Retired           string `json:"retired_service_keys,omitempty"`
}

func (k *ServiceKeys) wire() any {
	return serviceKeysWire{
		Header:            k.Header,
		ServiceKey:        k.ServiceKey.Reveal(),
		NextKey:           k.NextKey.Reveal(),
		ServingKubeletKey: k.ServingKubeletKey.Reveal(),
		ClientKubeletKey:  k.ClientKubeletKey.Reveal(),
		RetireBefore:      k.RetireBefore,
		Generations:       k.generations,
		Retired:           k.retired,
	}
}

func decodeServiceKeys(data []byte, _ object) (Record, error) {
	var w serviceKeysWire
	if err := unmarshal(data, &w); err != nil {
		return nil, err
	}
	return &ServiceKeys{
		Header:            w.Header,
		ServiceKey:        pki.NewSecret(w.ServiceKey),
		NextKey:           pki.NewSecret(w.NextKey),
		ServingKubeletKey: pki.NewSecret(w.ServingKubeletKey),
		ClientKubeletKey:  pki.NewSecret(w.ClientKubeletKey),
		RetireBefore:      w.RetireBefore,
		generations:       w.Generations,
		retired:           w.Retired,
	}, nil
}

type tokenWire struct {
	Header

	Token   string    `json:"token"`
	Since   time.Time `json:"since"`
	Pending bool      `json:"pending,omitempty"`
	Salt    string    `json:"salt"`
	// History has the earlier generations, oldest first.
	History []passwordWire `json:"history"`
	// GivenUp is how many generations came before those of History.
	GivenUp int `json:"given_up,string,omitempty"`
}

type passwordWire struct {
	Generation int       `json:"generation"`
	Token      string    `json:"token"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until"`
}

func (t *Token) wire() any {
	last := len(t.Passwords) - 1
	current := t.Passwords[last]
	w := tokenWire{
		Header:  t.Header,
		Token:   current.Text.Reveal(),
		Since:   current.Since,
		Pending: t.Pending,
		Salt:    t.salt,
		History: []passwordWire{}, // stored as [], not null
		GivenUp: t.givenUp,
	}
	for i, password := range t.Passwords[:last] {
		w.History = append(w.History, passwordWire{
			Generation: t.Oldest() + i,
			Token:      password.Text.Reveal(),
			Since:      password.Since,
			Until:      t.Passwords[i+1].Since,
		})
	}
	return w
}

func decodeToken(data []byte, _ object) (Record, error) {
	var w tokenWire
	if err := unmarshal(data, &w); err != nil {
		return nil, err
	}
	var passwords []Password
	for _, earlier := range w.History {
		passwords = append(passwords, Password{Text: pki.NewSecret(earlier.Token), Since: earlier.Since})
	}
	passwords = append(passwords, Password{Text: pki.NewSecret(w.Token), Since: w.Since})
	return &Token{Header: w.Header, Passwords: passwords, givenUp: w.GivenUp, Pending: w.Pending, salt: w.Salt}, nil
}

type certificateWire struct {
	Header

	Certificate    string        `json:"certificate_pem"`
	Key            string        `json:"private_key_pem"`
	CA             Purpose       `json:"ca"`
	CAGeneration   int           `json:"ca_generation,string"`
	RootGeneration int           `json:"root_generation,string"`
	Algorithm      pki.Algorithm `json:"algorithm"`
	Validity       string        `json:"validity"`
	RenewFrom      int           `json:"renew_from,string"`
	RenewTo        int           `json:"renew_to,string"`
	Capped         bool          `json:"capped,omitempty"`
	// The dates follow from the rest, and are there for people and scripts.
	RenewAt   time.Time `json:"renew_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (c *Certificate) wire() any {
	return certificateWire{
		Header:         c.Header,
		Certificate:    c.PEM(),
		Key:            c.Key.Reveal(),
		CA:             c.CA,
		CAGeneration:   c.CAGeneration,
		RootGeneration: c.RootGeneration,
		Algorithm:      c.Algorithm,
		Validity:       c.Validity.String(),
		RenewFrom:      c.Window.From,
		RenewTo:        c.Window.To,
		Capped:         c.Capped,
		RenewAt:        c.RenewAt(),
		ExpiresAt:      c.ExpiresAt(),
	}
}

func decodeCertificate(data []byte, _ object) (Record, error) {
	var w certificateWire
	if err := unmarshal(data, &w); err != nil {
		return nil, err
	}
	chain, err := pki.ParseCertificates(w.Certificate)
	if err != nil {
		return nil, err
	}
	validity, err := pki.ParseDuration(w.Validity)
	if err != nil {
		return nil, err
	}
	return &Certificate{
		Header:         w.Header,
		Chain:          chain,
		Key:            pki.NewSecret(w.Key),
		CA:             w.CA,
		CAGeneration:   w.CAGeneration,
		RootGeneration: w.RootGeneration,
		Algorithm:      w.Algorithm,
		Validity:       validity,
		Window:         pki.RenewalWindow{From: w.RenewFrom, To: w.RenewTo},
		Capped:         w.Capped,
	}, nil
}
