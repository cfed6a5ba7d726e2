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
// See keyIDFromPublicKey in kubernetes/kubernetes, pkg/serviceaccount/jwt.go.
func KeyID(key crypto.PublicKey) (string, error) {
	sum, err := keyDigest(key)
	return base64.RawURLEncoding.EncodeToString(sum[:]), err
}

// JWKS renders keys as kube-apiserver serves them at /openid/v1/jwks.
// See jwkFromPublicKey in kubernetes/kubernetes, pkg/serviceaccount/openidmetadata.go.
func JWKS(keys []crypto.PublicKey) (string, error) {
	set := make([]map[string]string, 0, len(keys))
	for _, key := range keys {
		fields, err := jwk(key)
		if err != nil {
			return "", err
		}
		set = append(set, fields)
	}
	text, err := json.Marshal(map[string]any{"keys": set})
	return string(text), err
}

// KeyIDsIn returns the "kid" of each key of a JSON Web Key Set, and none for any other text.
func KeyIDsIn(jwks string) []string {
	var set struct {
		Keys []struct {
			ID string `json:"kid"`
		} `json:"keys"`
	}
	if err := json.Unmarshal([]byte(jwks), &set); err != nil {
		return nil
	}
	var ids []string
	for _, key := range set.Keys {
		ids = append(ids, key.ID)
	}
	return ids
}

func jwk(key crypto.PublicKey) (map[string]string, error) {
	id, err := KeyID(key)
	if err != nil {
		return nil, err
	}
	switch key := key.(type) {
	case *rsa.PublicKey:
		return rsaJWK(key, id), nil
	case *ecdsa.PublicKey:
		return ecdsaJWK(key, id)
	}
	return nil, errors.New("only RSA and ECDSA keys sign service-account tokens")
}

func rsaJWK(key *rsa.PublicKey, id string) map[string]string {
	exponent := big.NewInt(int64(key.E))
	return map[string]string{
		"use": "sig",
		"kid": id,
		"kty": "RSA",
		"alg": "RS256",
		"n":   base64.RawURLEncoding.EncodeToString(key.N.Bytes()),
		"e":   base64.RawURLEncoding.EncodeToString(exponent.Bytes()),
	}
}

func ecdsaJWK(key *ecdsa.PublicKey, id string) (map[string]string, error) {
	point, err := key.Bytes()
	if err != nil {
		return nil, fmt.Errorf("encoding public key: %w", err)
	}
	// A point is one byte of format, then x and y at the same width.
	coordinates := point[1:]
	width := len(coordinates) / 2
	curve := key.Params()
	hashBits := min(curve.BitSize, 512) // P-521 signs with ES512
	return map[string]string{
		"use": "sig",
		"kid": id,
		"kty": "EC",
		"alg": fmt.Sprintf("ES%d", hashBits),
		"crv": curve.Name,
		"x":   base64.RawURLEncoding.EncodeToString(coordinates[:width]),
		"y":   base64.RawURLEncoding.EncodeToString(coordinates[width:]),
	}, nil
}
