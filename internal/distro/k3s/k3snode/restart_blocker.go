package k3snode

import (
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// restartBlocker says why this server would not start again, or returns "". See
// ReconcileBootstrapData in k3s-io/k3s, pkg/cluster/bootstrap.go.
func (o *serverObservation) restartBlocker(answers serverAnswers) string {
	started, err := o.host.Stat(o.config.StartMark(o.host.Disk, true))
	if err != nil || o.view.Health == rollout.Down {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(o.disk)) {
		file := o.config.Server(name)
		info, err := o.host.Stat(file)
		if err != nil || !strings.HasPrefix(name, "tls/") {
			continue
		}
		saved := answers.datastore[name]
		differs := !saved.IsZero() && !saved.Equal(o.disk[name])
		stopsStart := differs && supervisor.Newer(info.ModTime(), answers.stamps[name])
		notInUse := answers.datastore == nil && o.startedWithAnother(name, answers)
		writtenSinceStart := info.ModTime().After(started.ModTime())
		switch {
		case writtenSinceStart && (stopsStart || notInUse):
			return file + " was replaced under the running server, which would then not start again; put the old file back, as only a rotation changes it"
		case stopsStart:
			return file + " is newer than the one in the datastore, so the server would not start again; stop it, delete each file that it names as newer, and start it"
		}
	}
	return ""
}

// startedWithAnother reports whether the last start used another file than the
// one on disk. It is the only evidence where the datastore cannot be read.
func (o *serverObservation) startedWithAnother(name string, answers serverAnswers) bool {
	switch {
	case name == "tls/server-ca.crt" && answers.serverCA != "":
		return answers.serverCA != o.disk[name].Reveal()
	case name == serviceKeyPath:
		return o.signsWithAnotherKey()
	}
	return o.signedNoLeaf(o.config.Server(name))
}

// signsWithAnotherKey compares service.key with the signing key that the last start
// took from it. See genServiceAccount in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
func (o *serverObservation) signsWithAnotherKey() bool {
	text, _ := o.host.Read(o.config.TLS("service.current.key"))
	signing, err := pki.ParseKey(pki.NewSecret(text))
	if err != nil {
		return false // old releases have no such file
	}
	first, err := pki.ParseKey(o.disk[serviceKeyPath])
	return err != nil || !pki.SameKey(signing.Public(), first.Public())
}

// signedNoLeaf reports whether a CA file has leaves, and all are from another CA.
// A start signs them anew, except the listener's and those that it no longer uses. See
// createClientCertKey in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
func (o *serverObservation) signedNoLeaf(caFile string) bool {
	hasLeaves := false
	for _, expected := range o.config.Leaves(true) {
		signedAtStart := expected.Remove != nil && !expected.Optional
		i := slices.IndexFunc(o.view.Leaves, func(leaf rollout.Leaf) bool { return leaf.Path == expected.Path })
		if i < 0 || expected.CA != caFile || !signedAtStart {
			continue
		}
		if !o.view.Leaves[i].Superseded {
			return false
		}
		hasLeaves = true
	}
	return hasLeaves
}
