package founder

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/member"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Local is this machine's own server.
type Local struct {
	Host      host.Host
	Config    k3s.Config
	Restarter service.Restarter
}

func (l Local) listens(ctx context.Context) bool {
	return member.Listening(ctx, l.Config.SupervisorAddress())
}

// ready returns nil once the server's datastore and API are up.
func (l Local) ready(ctx context.Context) error {
	bundle, err := l.Host.Read(l.Config.TLS("server-ca.crt"))
	if err != nil {
		return err
	}
	roots, err := pki.ParseCertificates(bundle)
	if err != nil {
		return err
	}
	passwords, err := l.Config.Passwords(l.Host.Disk)
	if err != nil {
		return err
	}
	if passwords.Agent.IsZero() {
		passwords.Agent = passwords.Server
	}
	client := supervisor.New(l.Config.Program(), "https://"+l.Config.SupervisorAddress(), pki.Pool(roots...))
	defer client.Close()
	return client.Ready(ctx, passwords.Agent)
}

func (l Local) restart(ctx context.Context) error {
	return l.Restarter.Restart(ctx, l.Config.Service(true))
}
