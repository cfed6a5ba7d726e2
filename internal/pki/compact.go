package pki

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"math/big"
	"strings"
)

const (
	compactPrefix = "rsa:"
	// publicExponent is the only exponent that the compact form can stand for.
	publicExponent = 65537
	// A prime has half the bits of its key, so these allow RSA-2048 to RSA-4096.
	minPrimeBits = 1024
	maxPrimeBits = 2048
)

var errDamagedKey = errors.New("the private key is damaged")

// CompactKey shortens an RSA key to "rsa:P:Q", its two primes in base64, which
// is a fifth of the PEM's size. Ten RSA-4096 keys and their chains would not fit
// in one secret otherwise. A key that ExpandKey would not restore byte for byte
// is returned unchanged.
func CompactKey(key Secret) Secret {
	parsed, _ := ParseKey(key) // nil if the text is not a key
	private, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return key
	}
	compact := NewSecret(compactPrefix + encodePrime(private.Primes[0]) + ":" + encodePrime(private.Primes[1]))
	restored, err := ExpandKey(compact)
	if err != nil || !restored.Equal(key) {
		return key
	}
	return compact
}

// ExpandKey undoes CompactKey.
func ExpandKey(key Secret) (Secret, error) {
	primes, isCompact := strings.CutPrefix(key.Reveal(), compactPrefix)
	if !isCompact {
		return key, nil
	}
	first, second, _ := strings.Cut(primes, ":")
	p, err := decodePrime(first)
	if err != nil {
		return Secret{}, err
	}
	q, err := decodePrime(second)
	if err != nil {
		return Secret{}, err
	}
	private, err := keyFromPrimes(p, q)
	if err != nil {
		return Secret{}, err
	}
	return EncodeKey(private)
}

// keyFromPrimes rebuilds an RSA key. The private exponent d is the inverse of
// the public one modulo lcm(p-1, q-1).
func keyFromPrimes(p, q *big.Int) (*rsa.PrivateKey, error) {
	one := big.NewInt(1)
	pMinus1 := new(big.Int).Sub(p, one)
	qMinus1 := new(big.Int).Sub(q, one)
	product := new(big.Int).Mul(pMinus1, qMinus1)
	gcd := new(big.Int).GCD(nil, nil, pMinus1, qMinus1)
	lcm := new(big.Int).Div(product, gcd)
	d := new(big.Int).ModInverse(big.NewInt(publicExponent), lcm)
	if d == nil {
		return nil, errDamagedKey
	}
	private := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: publicExponent},
		D:         d,
		Primes:    []*big.Int{p, q},
	}
	private.Precompute()
	if private.Validate() != nil {
		return nil, errDamagedKey
	}
	return private, nil
}

func encodePrime(prime *big.Int) string { return base64.StdEncoding.EncodeToString(prime.Bytes()) }

func decodePrime(text string) (*big.Int, error) {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errDamagedKey
	}
	prime := new(big.Int).SetBytes(raw)
	if prime.BitLen() < minPrimeBits || prime.BitLen() > maxPrimeBits {
		return nil, errDamagedKey
	}
	return prime, nil
}
