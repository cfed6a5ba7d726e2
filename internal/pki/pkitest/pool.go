package pkitest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"math/big"
	"sync"
)

// poolPrimes gives a pool 91 keys, which is more than one CA record holds at a time.
const poolPrimes = 14

// rsaPool hands out, in turn, the key of each pair of a few primes.
type rsaPool struct {
	primes []*big.Int
	keys   []*rsa.PrivateKey
	next   int
}

var (
	poolsMu sync.Mutex
	pools   = map[int]*rsaPool{}
)

// PooledRSAKey returns an RSA key for a test that needs hundreds, which would
// take minutes to generate. The keys share primes, and repeat after 91 calls
// for one size, counting those of any test that runs in parallel.
func PooledRSAKey(bits int) crypto.Signer {
	poolsMu.Lock()
	defer poolsMu.Unlock()
	if pools[bits] == nil {
		pools[bits] = &rsaPool{}
	}
	pool := pools[bits]
	if pool.next == len(pool.keys) && len(pool.primes) < poolPrimes {
		generated := Must(rsa.GenerateKey(rand.Reader, bits))
		pool.add(generated.Primes[0])
		pool.add(generated.Primes[1])
	}
	pool.next %= len(pool.keys)
	key := pool.keys[pool.next]
	pool.next++
	return key
}

func (p *rsaPool) add(prime *big.Int) {
	for _, other := range p.primes {
		p.keys = append(p.keys, keyOfPrimes(prime, other))
	}
	p.primes = append(p.primes, prime)
}

// keyOfPrimes inverts the exponent modulo lcm(p-1, q-1), as rsa.GenerateKey does.
func keyOfPrimes(p, q *big.Int) *rsa.PrivateKey {
	const exponent = 65537
	one := big.NewInt(1)
	pMinus1 := new(big.Int).Sub(p, one)
	qMinus1 := new(big.Int).Sub(q, one)
	lcm := new(big.Int).Mul(pMinus1, qMinus1)
	lcm.Div(lcm, new(big.Int).GCD(nil, nil, pMinus1, qMinus1))
	key := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: exponent},
		D:         new(big.Int).ModInverse(big.NewInt(exponent), lcm),
		Primes:    []*big.Int{p, q},
	}
	key.Precompute()
	return key
}
