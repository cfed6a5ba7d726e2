package k3snode

import (
	"context"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// submit has this server write the round's change to the datastore.
func (o *serverObservation) submit(ctx context.Context, round rollout.Round) error {
	client := o.localClient()
	defer client.Close()
	switch round.Kind {
	case rollout.ServerToken:
		next, err := o.stored.ServerToken.At(round.To.ServerToken)
		if err != nil {
			return err
		}
		return client.RotateToken(ctx, o.password, next)
	case rollout.AgentToken:
		// With nothing to replace, the server saves its own cred/passwd. See defaultBootstrap
		// in k3s-io/k3s, pkg/server/handlers/cert.go.
		return client.RotateCA(ctx, o.password, nil, time.Time{})
	case rollout.CAsAndKeys:
		return client.RotateCA(ctx, o.password, o.next, o.nextTimestamp())
	}
	return fmt.Errorf("this release cannot submit a round of kind %q", round.Kind)
}

// nextTimestamp is the time to store with the next step's files. Every server's
// files bear the time of the last change, which a clock that ran ahead may have
// put in the future. The new time must not be earlier than that. See isNewerFile in
// k3s-io/k3s, pkg/cluster/bootstrap.go.
func (o *serverObservation) nextTimestamp() time.Time {
	latest := time.Now()
	for name := range o.next {
		info, err := o.host.Stat(o.config.Server(name))
		if err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
		}
	}
	return latest
}
