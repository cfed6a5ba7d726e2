package server

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const secrets = "/api/v1/namespaces/kube-system/secrets"

var errNodePassword = errors.New("hash does not match")

func (s *server) passwordSecret(node string) string { return node + ".node-password." + s.Name }

// forNode admits a request for a node's certificate. The first request for a
// name binds its node password to it.
func (s *server) forNode(next func(http.ResponseWriter, *http.Request, string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		node, password := strings.ToLower(r.Header.Get(s.Name+"-Node-Name")), r.Header.Get(s.Name+"-Node-Password")
		if node == "" || password == "" {
			sendError(w, http.StatusBadRequest, "node name or password not set")
			return
		}
		user, _ := s.identify(r)
		if own, byCertificate := strings.CutPrefix(user.Username, "system:node:"); byCertificate {
			if own != node {
				sendError(w, http.StatusBadRequest, "header node name does not match auth node name")
				return
			}
			if _, err := s.api.Node(r.Context(), node); err != nil {
				sendError(w, http.StatusUnauthorized, "unable to verify node identity: "+err.Error())
				return
			}
		}
		switch err := s.bindPassword(r.Context(), node, password); {
		case errors.Is(err, errNodePassword):
			sendError(w, http.StatusForbidden, fmt.Sprintf("unable to verify password for node %s: %v", node, err))
		case err != nil:
			sendError(w, http.StatusServiceUnavailable, err.Error())
		default:
			next(w, r, node)
		}
	}
}

func (s *server) bindPassword(ctx context.Context, node, password string) error {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(password)))
	var secret struct{ Data map[string][]byte }
	err := s.api.Get(ctx, secrets+"/"+s.passwordSecret(node), &secret)
	if kube.Code(err) == http.StatusNotFound {
		return s.api.Do(ctx, http.MethodPost, secrets, kube.Object{
			"metadata": kube.Object{"name": s.passwordSecret(node)}, "stringData": kube.Object{"hash": hash}, "immutable": true,
		}, nil)
	}
	if err == nil && string(secret.Data["hash"]) != hash {
		return errNodePassword
	}
	return err
}

func (s *server) signServing(w http.ResponseWriter, r *http.Request, node string) {
	names := []string{node, "localhost", "127.0.0.1"}
	names = append(names, strings.FieldsFunc(r.Header.Get(s.Name+"-Node-IP"), func(c rune) bool { return c == ',' })...)
	s.sign(w, r, "serving-kubelet", kube.ServerCA, kube.Leaf{CN: node, Names: names, Usages: kube.ForServer})
}

func (s *server) signKubelet(w http.ResponseWriter, r *http.Request, node string) {
	s.sign(w, r, "client-kubelet", kube.ClientCA, kube.KubeletClient(node))
}

func (s *server) signClient(base, commonName string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.sign(w, r, base, kube.ClientCA, kube.Leaf{CN: commonName, Usages: kube.ForClient})
	}
}

// sign reads the CA from disk for each request. Without a signing request it
// signs the server's own key of that name, and sends the key along.
func (s *server) sign(w http.ResponseWriter, r *http.Request, base, caBase string, leaf kube.Leaf) {
	serveBytes(func() ([]byte, error) {
		ca, err := kube.LoadCA(s.ServerPath("tls/" + caBase))
		if err != nil {
			return nil, err
		}
		body, _ := io.ReadAll(r.Body)
		if request, err := x509.ParseCertificateRequest(body); err == nil && s.SignsRequests() {
			return ca.Sign(leaf, s.Validity, request.PublicKey)
		}
		key, keyPEM, err := kube.LoadOrNewKey(s.ServerPath("tls/" + base + ".key"))
		if err != nil {
			return nil, err
		}
		cert, err := ca.Sign(leaf, s.Validity, key.Public())
		return append(cert, keyPEM...), err
	})(w, r)
}
