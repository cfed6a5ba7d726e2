package identity

import (
	"crypto"
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// An outline is a primary record with every key and password taken out. It has
// the record's own type, so its header, certificates and public keys are read in
// the usual way. It never passes verify, and so can never be stored.

// withheld takes the place of a secret in an outline.
var withheld = pki.NewSecret("withheld")

// signerNote comes before the public key that signs, in an outline's ServiceKey.
const signerNote = "The next key signs.\n"

// Outline returns the outline of record, which may be one already.
func Outline(record Primary) (Primary, error) {
	switch record := record.(type) {
	case *Roots:
		return record.outline(), nil
	case *ServiceKeys:
		return record.outline(func(key crypto.PublicKey) crypto.PublicKey { return key })
	case *Token:
		return record.outline(), nil
	}
	return nil, fmt.Errorf("internal error: a %T has no outline", record)
}

// IsOutline reports whether record lacks its keys or passwords.
func IsOutline(record Primary) bool {
	switch record := record.(type) {
	case *Roots:
		return record.authorities[record.Distribution.firstPurpose()].key.Equal(withheld)
	case *ServiceKeys:
		return record.ClientKubeletKey.Equal(withheld)
	case *Token:
		return record.salt == withheld.Reveal()
	}
	return false
}

// EncodeOutline renders the outline of record. Nothing in it is secret.
func EncodeOutline(record Primary) ([]byte, error) {
	outline, err := Outline(record)
	if err != nil {
		return nil, err
	}
	return Encode(outline)
}

// DecodeOutline reads what EncodeOutline wrote. Its errors are as those of Decode.
func DecodeOutline(cluster string, kind Kind, data []byte) (Primary, error) {
	fields, err := parseObject(data)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(fields["format"], highestFormat(kind)); err != nil {
		return nil, err
	}
	if err := fields.verifyChecksum(); err != nil {
		return nil, damaged("%v", err)
	}
	decode := kindTable[kind].decode
	if decode == nil || fields.text("kind") != string(kind) || fields.text("cluster") != cluster {
		return nil, damaged("it is of another record")
	}
	record, err := decode(data, fields)
	if err != nil {
		return nil, damaged("%v", err)
	}
	outline, ok := record.(Primary)
	if !ok || !IsOutline(outline) {
		return nil, damaged("it is not an outline")
	}
	return outline, nil
}

// withhold leaves an empty secret empty, so that an outline shows which exist.
func withhold(secret pki.Secret) pki.Secret {
	if secret.IsZero() {
		return secret
	}
	return withheld
}

func (r *Roots) outline() *Roots {
	outline := r.copyWith(r.Header)
	for purpose, a := range r.authorities {
		bare := authority{entries: a.entries, key: withheld, rootKey: withhold(a.rootKey)}
		if a.imported != "" {
			bare.imported = withoutKeyBlocks(a)
		}
		outline.authorities[purpose] = bare
	}
	return outline
}

// withoutKeyBlocks returns an imported CA's file, or only its certificates if it
// holds a key as well.
func withoutKeyBlocks(a authority) string {
	if pki.HasPrivateKey(a.imported) {
		return pki.EncodeCertificates(a.trusted(0)...)
	}
	return a.imported
}

func (t *Token) outline() *Token {
	outline := *t
	// With the salt, the record's checksum would confirm a guess at a password.
	outline.salt = withheld.Reveal()
	outline.Passwords = slices.Clone(t.Passwords)
	for i, password := range t.Passwords {
		outline.Passwords[i].Text = withhold(password.Text)
	}
	return &outline
}

// outline passes each public key through rename. NextKey becomes its public half.
func (k *ServiceKeys) outline(rename func(crypto.PublicKey) crypto.PublicKey) (*ServiceKeys, error) {
	trusted, err := k.Trusted()
	if err != nil {
		return nil, err
	}
	signer, err := k.SigningKey()
	if err != nil {
		return nil, err
	}
	var file strings.Builder
	for _, key := range trusted {
		block, err := pki.EncodePublicKeys(rename(key))
		if err != nil {
			return nil, err
		}
		if pki.SameKey(key, signer) {
			file.WriteString(signerNote)
		}
		file.WriteString(block)
	}
	outline := *k
	outline.ServiceKey = pki.NewSecret(file.String())
	outline.ServingKubeletKey = withheld
	outline.ClientKubeletKey = withheld
	if k.NextKey.IsZero() {
		return &outline, nil
	}
	next, err := firstPublicKey(k.NextKey.Reveal())
	if err != nil {
		return nil, err
	}
	block, err := pki.EncodePublicKeys(rename(next))
	outline.NextKey = pki.NewSecret(block)
	return &outline, err
}

// SigningKey returns the public half of the key that signs. An outline has it too.
func (k *ServiceKeys) SigningKey() (crypto.PublicKey, error) {
	if IsOutline(k) {
		_, fromSigner, _ := strings.Cut(k.ServiceKey.Reveal(), signerNote)
		return firstPublicKey(fromSigner)
	}
	signer, err := k.Signer()
	if err != nil {
		return nil, err
	}
	return signer.Public(), nil
}

func firstPublicKey(file string) (crypto.PublicKey, error) {
	keys, err := pki.ParsePublicKeys(file)
	if err != nil {
		return nil, err
	}
	return keys[0], nil
}
