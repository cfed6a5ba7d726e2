package k3snode

import (
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// restartBlocker says why this server would not start again, if that can be seen.
func (m *serverObservation) restartBlocker(answer live) string {
	started, err := m.host.Stat(m.config.StartMark(m.host.Disk, true))
	if err != nil || m.view.Health == rollout.Down {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(m.disk)) {
		file := m.config.Server(name)
		info, err := m.host.Stat(file)
		if err != nil || !strings.HasPrefix(name, "tls/") {
			continue
		}
		replaced, saved := info.ModTime().After(started.ModTime()), answer.datastore[name]
		fatal := !saved.IsZero() && !saved.Equal(m.disk[name]) && answer.stamps.Newer(name, info.ModTime())
		switch {
		case replaced && (fatal || answer.datastore == nil && m.startedWithAnother(name, answer)):
			return file + " was replaced under the running server, which would then not start again; put the old file back, as only a rotation changes it"
		case fatal:
			return file + " is newer than the one in the datastore, so the server would not start again; stop it, delete each file that it names as newer, and start it"
		}
	}
	return ""
}

// startedWithAnother goes by what the last start made of a shared file, for a
// datastore that cannot be asked.
func (m *serverObservation) startedWithAnother(name string, answer live) bool {
	switch {
	case name == "tls/server-ca.crt" && answer.serverCA != "":
		return answer.serverCA != m.disk[name].Reveal()
	case name == serviceKeyPath:
		text, _ := m.host.Read(m.config.TLS("service.current.key")) // old releases have none
		signing, err := pki.ParseKey(pki.NewSecret(text))
		first, firstErr := pki.ParseKey(m.disk[name])
		return err == nil && (firstErr != nil || !pki.SameKey(signing.Public(), first.Public()))
	}
	// A start leaves no leaf under another CA, but for the listener's and leftovers.
	var under, superseded bool
	for _, spec := range m.config.Leaves(true) {
		i := slices.IndexFunc(m.view.Leaves, func(leaf rollout.Leaf) bool { return leaf.Path == spec.Path })
		if i >= 0 && spec.CA == m.config.Server(name) && spec.Remove != nil && !spec.Optional {
			under, superseded = under || !m.view.Leaves[i].Superseded, superseded || m.view.Leaves[i].Superseded
		}
	}
	return superseded && !under
}
