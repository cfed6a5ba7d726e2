package k3snode

import (
	"context"
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// serverAnswers is what a running server tells another server.
type serverAnswers struct {
	// Passwords are those that it accepts. One is empty if it refused every candidate.
	k3s.Passwords

	serverCA string
	// datastore is nil unless the server hands out the datastore's bootstrap data.
	datastore supervisor.Files
	stamps    supervisor.Stamps
}

// queryServer gets a server's CA, and tries the candidate passwords on it in order.
func queryServer(ctx context.Context, client *supervisor.Client, serverPasswords, agentPasswords []pki.Secret) (serverAnswers, error) {
	var answers serverAnswers
	var err error
	answers.serverCA, err = client.ServerCA(ctx)
	if err != nil {
		return serverAnswers{}, err
	}
	answers.Server, err = client.Accepted(ctx, supervisor.Server, serverPasswords)
	if err != nil && !errors.Is(err, supervisor.ErrRefused) {
		return serverAnswers{}, err
	}
	answers.Agent, err = client.Accepted(ctx, supervisor.Agent, agentPasswords)
	if err != nil && !errors.Is(err, supervisor.ErrRefused) {
		return serverAnswers{}, err
	}
	return answers, nil
}

// queryDatastore adds the bootstrap data. Call it only where the datastore may be
// embedded etcd: elsewhere k3s logs an error, and old releases lack the route. See
// Bootstrap in k3s-io/k3s, pkg/server/handlers/handlers.go.
func (a *serverAnswers) queryDatastore(ctx context.Context, client *supervisor.Client) error {
	if a.Server.IsZero() {
		return nil
	}
	files, stamps, err := client.Bootstrap(ctx, a.Server)
	if errors.Is(err, supervisor.ErrNoBootstrap) {
		return nil
	}
	if err != nil {
		return err
	}
	a.datastore = files
	a.stamps = stamps
	return nil
}

// querySelf queries this server's own supervisor.
func (o observation) querySelf(ctx context.Context, serverPasswords, agentPasswords []pki.Secret) (serverAnswers, error) {
	client := o.localClient()
	defer client.Close()
	answers, err := queryServer(ctx, client, serverPasswords, agentPasswords)
	if err != nil {
		return serverAnswers{}, err
	}
	usesEmbeddedEtcd := o.isEtcdMember() || o.config.Is("disable-etcd")
	if !usesEmbeddedEtcd {
		return answers, nil
	}
	err = answers.queryDatastore(ctx, client)
	if o.stored == nil {
		// Without a store only leaves are renewed, which needs no bootstrap data.
		return answers, nil
	}
	return answers, err
}
