package k3snode

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

var _ node.ServerImporter = Driver{}

const importOnServer = "run import on a server, or on a copy of its files"

// ImportServer implements node.ServerImporter.
func (d Driver) ImportServer(ctx context.Context, in node.ServerImport) ([]identity.Primary, error) {
	token, err := k3s.ParseServerToken(in.TokenFile)
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	if token.CAHash == "" && in.CAs == nil {
		return nil, errors.New("the token has no CA hash, so nothing verifies the server; " +
			"use the whole token from a server's server/token, or give its server/tls/server-ca.crt as --ca-file")
	}
	server, err := supervisor.Introduce(ctx, in.URL, in.Proxy)
	if err != nil {
		return nil, fmt.Errorf("%w; give the address that nodes join (port 6443 on k3s, 9345 on RKE2) of a server that is up, "+
			"with no redirect and nothing that ends TLS on the way. For k0s or etcd, %s", err, importOnServer)
	}
	in.Distribution, err = distributionOf(server.Program, in.Distribution)
	if err != nil {
		return nil, err
	}
	client, err := verifyingClient(in, server, token.CAHash)
	if err != nil {
		return nil, err
	}
	defer client.Close()

	files, err := downloadBootstrap(ctx, client, token.Password)
	if err != nil {
		return nil, err
	}
	passwords, err := k3s.Passwords{}.Overlay(files[supervisor.Passwd])
	if err != nil || !passwords.Server.Equal(token.Password) {
		return nil, errors.New("the server's datastore holds another server password than the one that it accepts; " +
			"if the token was rotated, restart every server, and use the new one")
	}
	if err := checkRunning(ctx, client, files, passwords); err != nil {
		return nil, err
	}
	return recordsOfBootstrap(in, files, passwords)
}

// distributionOf returns the distribution of a server that runs program. given may be empty.
func distributionOf(program string, given identity.Distribution) (identity.Distribution, error) {
	switch {
	case given == "":
		return identity.ParseDistribution(program)
	case k3s.NewLayout(given, "").Program() != program:
		return "", fmt.Errorf("the server runs %s, not %s; leave out --distribution", program, given)
	}
	return given, nil
}

// verifyingClient returns a client that trusts the user's CAs, or else only what hash covers.
func verifyingClient(in node.ServerImport, server supervisor.Introduction, hash string) (*supervisor.Client, error) {
	served, err := pki.CAHash(server.ServerCA, in.Now)
	if err != nil {
		return nil, err
	}
	if hash != "" && hash != served {
		return nil, fmt.Errorf("the server's CA has the hash %s, which is not the one in the token, so the token was not sent; "+
			"check the address and this machine's clock, or take the current token from a server's server/token", served)
	}
	roots := in.CAs
	if roots == nil {
		roots, err = server.Pinned(hash)
	}
	if err != nil {
		return nil, err
	}
	return supervisor.New(server.Program, in.URL, pki.Pool(roots...)).Via(in.Proxy), nil
}

func downloadBootstrap(ctx context.Context, client *supervisor.Client, password pki.Secret) (supervisor.Files, error) {
	files, _, err := client.Bootstrap(ctx, password)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return files, nil
	case unverified:
		return nil, fmt.Errorf("the server cannot be verified, so the token was not sent: %w; "+
			"use a name or address that is in its tls-san, and check that any --ca-file is its server CA", err)
	case errors.Is(err, supervisor.ErrNoBootstrap):
		return nil, fmt.Errorf("%w, which it does only with embedded etcd, and not with SQLite or an external datastore; %s", err, importOnServer)
	case !errors.Is(err, supervisor.ErrRefused):
		return nil, fmt.Errorf("%w; try again once the server is ready, or %s", err, importOnServer)
	}
	if _, err := client.ClientCA(ctx, password); err == nil {
		return nil, errors.New("this is the agents' token, which cannot read the cluster's keys; use the token in a server's server/token")
	}
	return nil, errors.New("the server refuses the token's password; take the current token from a server's server/token")
}

// checkRunning refuses bootstrap data that the server does not run, so that the
// records are those that its files would give.
func checkRunning(ctx context.Context, client *supervisor.Client, files supervisor.Files, passwords k3s.Passwords) error {
	agentPassword := passwords.Agent
	if agentPassword.IsZero() {
		agentPassword = passwords.Server
	}
	clientCA, err := client.ClientCA(ctx, agentPassword)
	if errors.Is(err, supervisor.ErrRefused) {
		return fmt.Errorf("the server refuses the agent password in its own datastore, as it does after agent-token was added or changed; %s", importOnServer)
	}
	if err != nil {
		return err
	}
	serverCA, err := client.ServerCA(ctx)
	if err != nil {
		return err
	}
	sameServerCA := serverCA == bootstrapFile(files, k3s.CAFiles[identity.PurposeServer].Certificate).Reveal()
	sameClientCA := clientCA == bootstrapFile(files, k3s.CAFiles[identity.PurposeClient].Certificate).Reveal()
	if !sameServerCA || !sameClientCA {
		return errors.New("the server runs other CAs than its datastore holds; finish the CA rotation by restarting every server, and import again")
	}
	return nil
}

// bootstrapFile takes a name below the tls directory.
func bootstrapFile(files supervisor.Files, name string) pki.Secret {
	return files[path.Join("tls", name)]
}

func recordsOfBootstrap(in node.ServerImport, files supervisor.Files, passwords k3s.Passwords) ([]identity.Primary, error) {
	bundles := map[identity.Purpose]string{}
	caKeys := map[identity.Purpose]pki.Secret{}
	for purpose, names := range k3s.CAFiles {
		bundles[purpose] = bootstrapFile(files, names.Certificate).Reveal()
		caKeys[purpose] = bootstrapFile(files, names.Key)
	}
	cas, casErr := identity.ImportCAs(in.Cluster, in.Distribution, bundles, caKeys, in.Now)
	// Each server has kubelet keys of its own, which are no bootstrap data. New ones are made.
	keys, keysErr := identity.ImportServiceKeys(in.Cluster, bootstrapFile(files, k3s.ServiceKey), pki.Secret{}, pki.Secret{}, in.Now)
	if keysErr != nil {
		keysErr = fmt.Errorf("%s: %w", k3s.ServiceKey, keysErr)
	}
	server, serverErr := identity.ImportToken(identity.KindServerToken, in.Cluster, passwords.Server, in.Now)
	agent, agentErr := identity.ImportToken(identity.KindAgentToken, in.Cluster, passwords.Agent, in.Now)
	if err := errors.Join(casErr, keysErr, serverErr, agentErr); err != nil {
		return nil, fmt.Errorf("its bootstrap data is incomplete or unusable; to see which file is at fault, %s:\n%w", importOnServer, err)
	}
	return []identity.Primary{cas, keys, server, agent}, nil
}
