package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// A controller keeps an account named default in every namespace, and that of
	// kube-public is the least likely to have been given rights. See
	// kubernetes/kubernetes, pkg/controller/serviceaccount/serviceaccounts_controller.go.
	tokenPath = "/api/v1/namespaces/kube-public/serviceaccounts/default/token"
	// probeAudience is nobody's, so the token opens nothing.
	probeAudience = "k3spki-key-check"
	// probeSeconds is the shortest life that the API server gives a token.
	probeSeconds = 600
)

// SigningKeyID has the API server issue a token, and returns the id of the key
// that signed it. The token is dropped, and the cluster stores nothing.
func (c Client) SigningKeyID(ctx context.Context) (string, error) {
	request := map[string]any{
		"apiVersion": "authentication.k8s.io/v1",
		"kind":       "TokenRequest",
		"spec":       map[string]any{"audiences": []string{probeAudience}, "expirationSeconds": probeSeconds},
	}
	var answer struct{ Status struct{ Token string } }
	if err := c.call(ctx, http.MethodPost, tokenPath, nil, request, &answer); err != nil {
		return "", fmt.Errorf("asking for a token of the service account kube-public/default: %w", err)
	}
	return keyIDOf(answer.Status.Token)
}

var errNoKeyID = errors.New("the API server's token names no key")

// keyIDOf reads a JWT's header. Its error quotes nothing of the token.
func keyIDOf(token string) (string, error) {
	encoded, _, _ := strings.Cut(token, ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return "", errNoKeyID
	}
	var header struct{ Kid string }
	if json.Unmarshal(text, &header) != nil || header.Kid == "" {
		return "", errNoKeyID
	}
	return header.Kid, nil
}

// TrustedKeyIDs returns the ids in the API server's JWKS. It gives nil if the server
// publishes none, as one does whose service-account-issuer is no https URL.
func (c Client) TrustedKeyIDs(ctx context.Context) ([]string, error) {
	var set struct{ Keys []struct{ Kid string } }
	err := c.call(ctx, http.MethodGet, "/openid/v1/jwks", nil, nil, &set)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the JWKS: %w", err)
	}
	ids := []string{}
	for _, key := range set.Keys {
		ids = append(ids, key.Kid)
	}
	return ids, nil
}
