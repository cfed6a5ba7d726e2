package pki

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"math/big"
	"strings"
)

const compactPrefix = "rsa:"

// CompactKey shortens an RSA key to "rsa:P:Q", its two primes in base64, which
// is a fifth of the PEM. Ten RSA-4096 keys and their chains would not fit in
// one secret otherwise. Any key that ExpandKey would not give back byte for
// byte is returned as it is.
func CompactKey(key Secret) Secret {
	parsed, _ := ParseKey(key) // nil if it is no key
	private, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return key
	}
	encode := base64.StdEncoding.EncodeToString
	compact := NewSecret(compactPrefix + encode(private.Primes[0].Bytes()) + ":" + encode(private.Primes[1].Bytes()))
	if back, err := ExpandKey(compact); err != nil || !back.Equal(key) {
		return key
	}
	return compact
}

// ExpandKey undoes CompactKey.
func ExpandKey(key Secret) (Secret, error) {
	primes, compact := strings.CutPrefix(key.Reveal(), compactPrefix)
	if !compact {
		return key, nil
	}
	damaged := errors.New("the private key is damaged")
	first, second, _ := strings.Cut(primes, ":")
	p, q := decodePrime(first), decodePrime(second)
	if p == nil || q == nil {
		return Secret{}, damaged
	}
	// d is the inverse of e modulo lcm(p-1, q-1), as FIPS 186 has it.
	const e = 65537
	one := big.NewInt(1)
	p1, q1 := new(big.Int).Sub(p, one), new(big.Int).Sub(q, one)
	lcm := new(big.Int).Mul(p1, q1)
	lcm.Div(lcm, new(big.Int).GCD(nil, nil, p1, q1))
	d := new(big.Int).ModInverse(big.NewInt(e), lcm)
	if d == nil {
		return Secret{}, damaged
	}
	private := &rsa.PrivateKey{PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: e}, D: d, Primes: []*big.Int{p, q}}
	private.Precompute()
	if private.Validate() != nil {
		return Secret{}, damaged
	}
	return EncodeKey(private)
}

func decodePrime(text string) *big.Int {
	raw, err := base64.StdEncoding.DecodeString(text)
	prime := new(big.Int).SetBytes(raw)
	if err != nil || prime.BitLen() < 1024 || prime.BitLen() > 2048 {
		return nil
	}
	return prime
}
