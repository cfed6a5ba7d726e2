package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
)

// KeyID is the "kid" that Kubernetes puts in the tokens that key verifies.
func KeyID(key crypto.PublicKey) (string, error) {
	sum, err := keyDigest(key)
	return base64.RawURLEncoding.EncodeToString(sum[:]), err
}

// JWKS renders keys as kube-apiserver serves them at /openid/v1/jwks.
func JWKS(keys []crypto.PublicKey) (string, error) {
	set := make([]map[string]string, len(keys))
	for i, key := range keys {
		var err error
		if set[i], err = jwk(key); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"keys": set})
	return string(text), err
}

func jwk(key crypto.PublicKey) (map[string]string, error) {
	id, err := KeyID(key)
	if err != nil {
		return nil, err
	}
	encode := base64.RawURLEncoding.EncodeToString
	switch key := key.(type) {
	case *rsa.PublicKey:
		return map[string]string{
			"use": "sig", "kid": id, "kty": "RSA", "alg": "RS256",
			"n": encode(key.N.Bytes()), "e": encode(big.NewInt(int64(key.E)).Bytes()),
		}, nil
	case *ecdsa.PublicKey:
		point, err := key.Bytes() // 0x04, then x and y at full width
		if err != nil {
			return nil, fmt.Errorf("encoding public key: %w", err)
		}
		curve, width := key.Params(), len(point)/2
		return map[string]string{
			"use": "sig", "kid": id, "kty": "EC", "alg": fmt.Sprint("ES", min(curve.BitSize, 512)), "crv": curve.Name,
			"x": encode(point[1 : 1+width]), "y": encode(point[1+width:]),
		}, nil
	}
	return nil, errors.New("only RSA and ECDSA keys sign service-account tokens")
}
