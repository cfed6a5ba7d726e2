package k0snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// tokenManifests returns the Secrets of both join tokens. Every controller gets
// the same, because whichever leads applies those on its own disk.
// See k0sproject/k0s, pkg/applier/manager.go.
func tokenManifests(layout k0s.Layout, stored records.Records) ([]host.File, error) {
	if stored.AgentToken.Current().Equal(stored.ServerToken.Current()) {
		return nil, identity.ErrSameTokens
	}
	return []host.File{
		tokenManifest(layout, identity.RoleServer, stored.ServerToken),
		tokenManifest(layout, identity.RoleAgent, stored.AgentToken),
	}, nil
}

func tokenManifest(layout k0s.Layout, role identity.Role, stored *identity.Token) host.File {
	token := k0s.DeriveToken(role, stored.Current())
	return host.File{Path: layout.Manifest(role), Content: token.Manifest(), Mode: 0o600, DirMode: 0o755}
}

// tokenFindings is how a controller's manifests compare with the stored tokens.
type tokenFindings struct {
	serverItem, agentItem report.Item
	// files has the manifests that are out of date, as they should be.
	files []host.File
	// refusal says why the stored tokens cannot be used.
	refusal string
}

func (m Machine) observeTokens(stored records.Records) (tokenFindings, error) {
	found := tokenFindings{
		serverItem: m.tokenItem(identity.RoleServer, stored.ServerToken),
		agentItem:  m.tokenItem(identity.RoleAgent, stored.AgentToken),
	}
	manifests, err := tokenManifests(m.layout, stored)
	if err != nil {
		found.refusal = err.Error()
		return found, nil
	}
	found.files, err = m.host.Changed(manifests)
	return found, err
}

func (m Machine) tokenItem(role identity.Role, stored *identity.Token) report.Item {
	text, err := m.host.Read(m.layout.Manifest(role))
	if err != nil {
		return absentItem(stored.Kind, stored.Generation) // as after an import
	}
	for i, password := range stored.Passwords {
		if k0s.DeriveToken(role, password.Text).Manifest().Reveal() == text {
			return generationItem(stored.Kind, stored.Generation, stored.Oldest()+i)
		}
	}
	return generationItem(stored.Kind, stored.Generation, 0)
}
