package k3s

import (
	"encoding/csv"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Passwords are a cluster's join passwords. Agent is empty where agents use the
// server's. See getNodePass in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
type Passwords struct{ Server, Agent pki.Secret }

// Passwords returns those that a server's own files hold: cred/passwd, or
// failing that the token files beside it. Server is empty if there is neither.
func (l Layout) Passwords(disk distro.Disk) (Passwords, error) {
	inTokenFiles, err := l.tokenFilePasswords(disk)
	if err != nil {
		return Passwords{}, err
	}
	passwd := l.Server("cred/passwd")
	text, err := disk.ReadIfPresent(passwd)
	if err != nil {
		return Passwords{}, err
	}
	passwords, err := inTokenFiles.Overlay(pki.NewSecret(text))
	if err != nil {
		return Passwords{}, fmt.Errorf("%s is not the CSV file that %s writes: %w", passwd, l.Program(), err)
	}
	return passwords, nil
}

func (l Layout) tokenFilePasswords(disk distro.Disk) (Passwords, error) {
	token, err := disk.ReadIfPresent(l.Server("token"))
	if err != nil {
		return Passwords{}, err
	}
	passwords := Passwords{Server: identity.TokenPassword(pki.NewSecret(token))}
	if disk.IsLink(l.Server("agent-token")) {
		return passwords, nil // a link to the server's token, perhaps on another machine
	}
	agentToken, err := disk.ReadIfPresent(l.Server("agent-token"))
	if err != nil {
		return Passwords{}, err
	}
	passwords.Agent = identity.TokenPassword(pki.NewSecret(agentToken))
	return passwords, nil
}

// Overlay returns p with the passwords in the text of a cred/passwd laid over it.
// Each row of that file starts with a password and its user. See Read in k3s-io/k3s,
// pkg/passwd/passwd.go.
func (p Passwords) Overlay(passwd pki.Secret) (Passwords, error) {
	reader := csv.NewReader(strings.NewReader(strings.TrimPrefix(passwd.Reveal(), "\ufeff")))
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	if err != nil {
		return Passwords{}, err
	}
	for _, row := range rows {
		if len(row) < 2 {
			continue
		}
		switch row[1] {
		case "server":
			p.Server = pki.NewSecret(row[0])
		case "node":
			p.Agent = pki.NewSecret(row[0])
		}
	}
	if p.Agent.Equal(p.Server) {
		p.Agent = pki.Secret{}
	}
	return p, nil
}
