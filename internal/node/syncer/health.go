package syncer

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/health"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// HealthCheck implements health.Node.
func (s *Syncer) HealthCheck() (health.Check, error) {
	machine, err := s.Open()
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return s.checkHealth(ctx, machine) }, nil
}

// checkHealth reads the credentials anew, as every restart may replace them.
func (s *Syncer) checkHealth(ctx context.Context, machine Machine) error {
	facts := machine.Facts()
	serving, err := s.serving(machine, facts)
	if err != nil {
		return err
	}
	front := Listener{Address: serving.Front}
	if _, err := front.shows(ctx, s.Host); err != nil {
		return health.UnfitError{Reason: "the service does not listen", Cause: err}
	}
	if serving.Etcd != nil {
		if err := s.checkMember(ctx, *serving.Etcd); err != nil {
			return err
		}
	}
	runsAPIServer := serving.SigningKey != ""
	if !runsAPIServer {
		return nil
	}
	api, err := kube.New(s.Host, facts.APIs[0], facts.Access)
	if err == nil {
		err = api.Ready(ctx)
	}
	if err != nil {
		return health.UnfitError{Reason: "the API server is not ready", Cause: err}
	}
	return nil
}

func (s *Syncer) checkMember(ctx context.Context, member Member) error {
	if !member.Joined {
		return health.UnfitError{Reason: "this server has not joined etcd"}
	}
	pair, err := readPair(s.Host, member.Client)
	if err != nil {
		return health.UnfitError{Reason: "the etcd member cannot be asked", Cause: err}
	}
	return health.EtcdVoter(ctx, member.Address, pki.Pool(certificatesIn(s.Host, member.CA)...), pair)
}
