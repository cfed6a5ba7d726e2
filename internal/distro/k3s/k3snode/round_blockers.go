package k3snode

import (
	"cmp"
	"context"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// roundBlockers names each kind of round that would leave this server unable to
// start, with the reason.
func (o observation) roundBlockers(ctx context.Context, kubeletVersion string, embeddedEtcd bool) map[rollout.Kind]string {
	if o.config.Distribution == identity.K3os {
		const reason = "k3os has neither `certificate rotate-ca` nor `token rotate`, so only its leaves are renewed; move the workloads to a new cluster"
		return map[rollout.Kind]string{rollout.ServerToken: reason, rollout.AgentToken: reason, rollout.CAsAndKeys: reason}
	}
	agentPassword := o.stored.AgentToken.Current()
	// Rendering the token files fails if another setting would override them.
	_, overridden := Tokens{Agent: agentPassword}.Files(o.config, o.profile)
	var sameTokens error
	if agentPassword.Equal(o.stored.ServerToken.Current()) {
		sameTokens = identity.ErrSameTokens
	}
	noTokenRotation, noRotateCA := o.checkReleases(ctx, kubeletVersion, embeddedEtcd)

	blockers := map[rollout.Kind]string{}
	block := func(kind rollout.Kind, reasons ...error) {
		if first := cmp.Or(reasons...); first != nil {
			blockers[kind] = first.Error()
		}
	}
	block(rollout.ServerToken, overridden, sameTokens, noTokenRotation)
	block(rollout.AgentToken, overridden, sameTokens, noRotateCA)
	block(rollout.CAsAndKeys, overridden, noRotateCA)
	return blockers
}

// checkReleases says why the running or the installed release cannot safely
// rotate the server token, and why it cannot safely run rotate-ca.
func (m *Machine) checkReleases(ctx context.Context, kubeletVersion string, embeddedEtcd bool) (noTokenRotation, noRotateCA error) {
	releases := m.releases(ctx, kubeletVersion)
	if len(releases) == 0 {
		unknown := fmt.Errorf("the release of %s is not known, and some corrupt the datastore; put the program on PATH", m.config.Program())
		return unknown, unknown
	}
	for _, release := range releases {
		noTokenRotation = cmp.Or(noTokenRotation, release.CheckTokenRotation())
		noRotateCA = cmp.Or(noRotateCA, release.CheckRotateCA(embeddedEtcd))
	}
	return noTokenRotation, noRotateCA
}
