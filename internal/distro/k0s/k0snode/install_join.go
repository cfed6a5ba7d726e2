package k0snode

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// joinPlan is how a node gets into its cluster.
type joinPlan struct {
	// stored is the records that the token is from. They are newer than those
	// that install began with if the store changed during the wait.
	stored records.Records
	files  []host.File
	// fromController is as in admission.
	fromController map[string]pki.Secret
}

// planJoin returns the node's token files, once the cluster accepts a token.
func (i installer) planJoin(ctx context.Context, stored records.Records) (joinPlan, error) {
	if i.Profile.Join == "" {
		return joinPlan{stored: stored}, i.checkWithoutJoin()
	}
	server, err := k0s.JoinURL(i.setup.Role, i.Profile.Join)
	if err != nil {
		return joinPlan{}, fmt.Errorf("--join: %w", err)
	}
	if i.setup.HasJoined() {
		if i.Host.Exists(i.setup.TokenFile) {
			return joinPlan{stored: stored}, nil
		}
		// Some releases insist on the file although they have no use for it.
		files, err := i.tokenFiles(i.currentToken(stored), server, stored.Trust)
		return joinPlan{stored: stored, files: files}, err
	}
	if err := i.checkServiceTakesToken(); err != nil {
		return joinPlan{}, err
	}
	admitted, latest, err := i.awaitAdmission(ctx, server, stored)
	if err != nil {
		return joinPlan{}, err
	}
	files, err := i.tokenFiles(admitted.token, server, latest.Trust)
	return joinPlan{stored: latest, files: files, fromController: admitted.files}, err
}

// checkServiceTakesToken guards against a second cluster: a controller with an
// etcd of its own joins only if it is given a token.
// See needToJoin in k0sproject/k0s, cmd/controller/controller.go.
func (i installer) checkServiceTakesToken() error {
	switch {
	case !i.setup.OwnEtcd:
	case i.setup.ServiceFile == "":
		i.Log.Info("k0s has no service here yet; without this flag a controller founds a second cluster", "flag", "--token-file "+i.setup.TokenFile)
	case !i.setup.TakesToken:
		return fmt.Errorf("%s gives k0s no token, so this controller would found a second cluster instead of joining; "+
			"run `k0s install controller --force --token-file %s` with your other flags",
			i.Host.Path(i.setup.ServiceFile), i.setup.TokenFile)
	}
	return nil
}

// checkWithoutJoin leaves joining to the node's own configuration, where it has any.
func (i installer) checkWithoutJoin() error {
	token, _ := i.Host.Read(i.setup.TokenFile) // usually absent
	if i.setup.HasJoined() || token != "" {
		return nil
	}
	runsEtcd := i.IsServer() && i.setup.OwnEtcd
	switch {
	case runsEtcd && i.setup.TakesToken:
		i.Log.Warn("k0s is set up to take a join token, and without --join none is written; to join, give --join, and to found the cluster, install the service without --token-file",
			"service", i.Host.Path(i.setup.ServiceFile))
	case runsEtcd:
		i.Log.Info("no --join was given, so there is no join token: started without one, this controller founds a new cluster")
	case !i.IsServer() && !i.Host.Exists(i.setup.BootstrapConfig()):
		return errors.New("a k0s worker's token holds the controllers' address, so nothing was written; give --join https://HOST:6443, which need not answer yet")
	}
	return nil
}

// tokenRecord returns the record of the token with which this node's role joins.
func (i installer) tokenRecord(stored records.Records) *identity.Token {
	if i.IsServer() {
		return stored.ServerToken
	}
	return stored.AgentToken
}

func (i installer) currentToken(stored records.Records) k0s.Token {
	return k0s.DeriveToken(i.Profile.Role, i.tokenRecord(stored).Current())
}

// tokenFiles returns the token's file and, for a worker that has yet to join, the
// kubeconfig that lets it do so without a flag.
func (i installer) tokenFiles(token k0s.Token, server string, trust *identity.Trust) ([]host.File, error) {
	text, err := token.JoinToken(server, trust.Bundle())
	if err != nil {
		return nil, err
	}
	tokenFile := host.File{Path: i.setup.TokenFile, Content: pki.NewSecret(text.Reveal() + "\n"), Mode: 0o600}
	if i.IsServer() || i.setup.HasJoined() {
		return []host.File{tokenFile}, nil
	}
	config, err := token.Kubeconfig(server, trust.Bundle())
	if err != nil {
		return nil, err
	}
	bootstrap := host.File{Path: i.setup.BootstrapConfig(), Content: config, Mode: 0o600, DirMode: 0o755}
	return []host.File{tokenFile, bootstrap}, nil
}

// awaitAdmission waits until the cluster accepts a stored token. It reads the store
// again before each further try, and returns the last reading. If no controller
// answers, the node gets the current token: a wrong one only fails k0s's start.
func (i installer) awaitAdmission(ctx context.Context, server string, stored records.Records) (admission, records.Records, error) {
	var admitted admission
	tries := 0
	err := records.Retry(ctx, i.Log, "the cluster to accept this node's token", func() (again bool, err error) {
		tries++
		if tries > 1 {
			fresh, err := i.Fetcher(stored).Await(ctx, i.Profile.Role.Reads()...)
			if err != nil {
				return false, err
			}
			stored = fresh
		}
		record := i.tokenRecord(stored)
		admitted, err = probe(ctx, server, i.Profile.Role, record, stored.Trust)
		if err != nil && record.Pending {
			return true, fmt.Errorf("%w; the token is pending, as the cluster was imported: run `k3spki install --role server` on every controller", err)
		}
		if errors.Is(err, errNoAnswer) {
			i.Log.Warn("the cluster cannot be asked which token it has, so this node gets the current one", "reason", err)
			admitted = admission{token: i.currentToken(stored)}
			return false, nil
		}
		return true, err
	})
	return admitted, stored, err
}
