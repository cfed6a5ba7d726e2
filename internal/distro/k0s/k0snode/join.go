package k0snode

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// probeTimeout is how long controllers get to answer one question.
const probeTimeout = 5 * time.Second

var errNoAnswer = errors.New("no controller answers")

// joining is how a node gets into its cluster.
type joining struct {
	files []host.File
	// live has the files that a running controller hands to a new one, by their
	// paths below pki. On a shared database k0s would not fetch them itself.
	live map[string]pki.Secret
}

// join returns the node's token files. It may read material again while it waits.
func (i installer) join(ctx context.Context, setup k0s.Setup, material *records.Records) (joining, error) {
	if i.Profile.Join == "" {
		return joining{}, i.checkWithoutJoin(setup)
	}
	server, err := k0s.JoinURL(setup.Role, i.Profile.Join)
	switch {
	case err != nil:
		return joining{}, fmt.Errorf("--join: %w", err)
	case setup.HasJoined() && i.Host.Exists(setup.TokenFile):
		return joining{}, nil
	case setup.HasJoined():
		// Some releases insist on the file although they have no use for it.
		files, err := tokenFiles(setup, k0s.DeriveToken(setup.Role, i.ownToken(*material).Current()), server, material.Trust)
		return joining{files: files}, err
	case setup.OwnEtcd && setup.ServiceFile == "":
		i.Log.Info("k0s has no service here yet; without this flag a controller founds a second cluster", "flag", "--token-file "+setup.TokenFile)
	case setup.OwnEtcd && !setup.TakesToken:
		return joining{}, fmt.Errorf("%s gives k0s no token, so this controller would found a second cluster instead of joining; run `k0s install controller --force --token-file %s` with your other flags",
			i.Host.Path(setup.ServiceFile), setup.TokenFile)
	}
	token, live, err := i.awaitToken(ctx, server, material)
	if err != nil {
		return joining{}, err
	}
	files, err := tokenFiles(setup, token, server, material.Trust)
	return joining{files, live}, err
}

// checkWithoutJoin leaves joining to the node's own configuration, where it has any.
func (i installer) checkWithoutJoin(setup k0s.Setup) error {
	token, _ := i.Host.Read(setup.TokenFile) // usually absent
	switch {
	case setup.HasJoined() || token != "":
	case i.IsServer() && setup.OwnEtcd && setup.TakesToken:
		i.Log.Warn("k0s is set up to take a join token, and without --join none is written; to join, give --join, and to found the cluster, install the service without --token-file",
			"service", i.Host.Path(setup.ServiceFile))
	case i.IsServer() && setup.OwnEtcd:
		i.Log.Info("no --join was given, so there is no join token: started without one, this controller founds a new cluster")
	case !i.IsServer() && !i.Host.Exists(setup.BootstrapConfig()):
		return errors.New("a k0s worker's token holds the controllers' address, so nothing was written; give --join https://HOST:6443, which need not answer yet")
	}
	return nil
}

func (i installer) ownToken(material records.Records) *identity.Token {
	if i.IsServer() {
		return material.ServerToken
	}
	return material.AgentToken
}

func tokenFiles(setup k0s.Setup, token k0s.Token, server string, trust *identity.Trust) ([]host.File, error) {
	text, err := token.JoinToken(server, trust.Bundle())
	files := []host.File{{Path: setup.TokenFile, Content: pki.NewSecret(text.Reveal() + "\n"), Mode: 0o600}}
	if err != nil || setup.Role == identity.RoleServer || setup.HasJoined() {
		return files, err
	}
	config, err := token.Kubeconfig(server, trust.Bundle())
	return append(files, host.File{Path: setup.BootstrapConfig(), Content: config, Mode: 0o600, DirMode: 0o755}), err
}

// awaitToken returns the newest token that the cluster accepts. If nothing
// answers it is the current one: a wrong token only fails k0s's start.
func (i installer) awaitToken(ctx context.Context, server string, material *records.Records) (token k0s.Token, live map[string]pki.Secret, err error) {
	reread := false
	err = records.Retry(ctx, i.Log, "the cluster to accept this node's token", func() (bool, error) {
		if reread {
			fresh, err := records.Fetcher{Ledger: i.Ledger, Seen: material.Seen, Log: i.Log}.Await(ctx, i.Profile.Role.Reads()...)
			if err != nil {
				return false, err
			}
			maps.Copy(i.Profile.Seen, fresh.Seen)
			*material = fresh
		}
		reread = true
		stored := i.ownToken(*material)
		var err error
		switch token, live, err = probe(ctx, server, i.Profile.Role, stored, material.Trust); {
		case err != nil && stored.Pending:
			return true, fmt.Errorf("%w; the token is pending, as the cluster was imported: run `k3spki install --role server` on every controller", err)
		case errors.Is(err, errNoAnswer):
			i.Log.Warn("the cluster cannot be asked which token it has, so this node gets the current one", "reason", err)
			token = k0s.DeriveToken(i.Profile.Role, stored.Current())
			return false, nil
		}
		return true, err
	})
	return token, live, err
}

// probe tries the tokens from the newest down, on a server that the stored CA vouches for.
func probe(ctx context.Context, server string, role identity.Role, stored *identity.Token, trust *identity.Trust) (k0s.Token, map[string]pki.Secret, error) {
	roots, err := pki.ParseCertificates(trust.Bundle())
	if err != nil {
		return k0s.Token{}, nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: pki.Pool(roots...), MinVersion: tls.VersionTLS12}}
	defer transport.CloseIdleConnections()
	route := "/api"
	if role == identity.RoleServer {
		route = "/v1beta1/ca"
	}
	for _, password := range slices.Backward(stored.Passwords) {
		token := k0s.DeriveToken(role, password.Text)
		status, body, err := ask(ctx, transport, server+route, token.Bearer())
		_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case unverified:
			return k0s.Token{}, nil, fmt.Errorf("%s is not vouched for by cluster %q's CA (%w); check the address, that it is in spec.api.sans, and that the controllers have the CA of generation %d or a later one",
				server, trust.Cluster, err, trust.RootGeneration)
		case err != nil:
			return k0s.Token{}, nil, fmt.Errorf("%w at %s: %w", errNoAnswer, server, err)
		case status == http.StatusUnauthorized:
		case role == identity.RoleAgent && (status == http.StatusOK || status == http.StatusForbidden):
			return token, nil, nil
		case status == http.StatusOK:
			live, err := handedFiles(body, trust)
			return token, live, err
		default:
			return k0s.Token{}, nil, fmt.Errorf("%w at %s: status %d", errNoAnswer, server, status)
		}
	}
	return k0s.Token{}, nil, fmt.Errorf("%s accepts none of the stored tokens; the leading controller needs the files that install writes to manifests/k3spki", server)
}

func ask(ctx context.Context, transport http.RoundTripper, url string, bearer pki.Secret) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+bearer.Reveal())
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, distro.MaxFileSize))
	return response.StatusCode, body, err
}

// handedFiles wants the CA's key in the answer, which no kubelet can show.
func handedFiles(answer []byte, trust *identity.Trust) (map[string]pki.Secret, error) {
	var handed struct{ Cert, Key, SAKey, SAPub []byte }
	if json.Unmarshal(answer, &handed) != nil || !sharesKey(trust.Bundle(), string(handed.Key)) ||
		!sharesKey(string(handed.Cert), string(handed.Key)) || !sharesKey(string(handed.SAKey), string(handed.SAPub)) {
		return nil, errors.New("the controller's answer does not hold the cluster's CA and a service key; check that --join names k0s's own API, usually on port 9443")
	}
	return map[string]pki.Secret{
		"ca.crt": pki.NewSecret(string(handed.Cert)), "ca.key": pki.NewSecret(string(handed.Key)),
		k0s.ServiceKey: pki.NewSecret(string(handed.SAKey)), k0s.ServicePublicKey: pki.NewSecret(string(handed.SAPub)),
	}, nil
}
