package k3snode

import (
	"maps"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// changedFileBlocker says which file would stop this server's next start, or
// returns "". The encryption files need other advice, and are left out. See
// ReconcileBootstrapData in k3s-io/k3s, pkg/cluster/bootstrap.go.
func (o *serverObservation) changedFileBlocker(answers serverAnswers) string {
	hasStarted := o.host.Exists(o.config.StartMark(o.host.Disk, true))
	if !hasStarted || o.view.Health == rollout.Down {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(o.disk)) {
		isEncryption := name == supervisor.EncryptionConfig || name == supervisor.EncryptionState
		setAside := name == supervisor.Passwd && o.setsPasswdAside(answers)
		if isEncryption || setAside {
			continue
		}
		file := o.config.Server(name)
		stopsStart := o.stopsStart(name, answers)
		notInUse := answers.datastore == nil && o.startedWithAnother(name, answers)
		switch {
		case o.writtenSinceStart(name) && (stopsStart || notInUse):
			return file + " was replaced under the running server, which would then not start again; put the old file back, as only a rotation changes it"
		case stopsStart:
			return file + " is newer than the one in the datastore, so the server would not start again; stop it, delete each file that it names as newer, and start it"
		}
	}
	return ""
}

// stopsStart reports whether a file is known to differ from the datastore's, and to be newer.
func (o *serverObservation) stopsStart(name string, answers serverAnswers) bool {
	saved := answers.datastore[name]
	if saved.IsZero() || saved.Equal(o.disk[name]) {
		return false
	}
	info, err := o.host.Stat(o.config.Server(name))
	return err == nil && supervisor.Newer(info.ModTime(), answers.stamps[name])
}

func (o *serverObservation) writtenSinceStart(name string) bool {
	started, startErr := o.host.Stat(o.config.StartMark(o.host.Disk, true))
	file, fileErr := o.host.Stat(o.config.Server(name))
	return startErr == nil && fileErr == nil && file.ModTime().After(started.ModTime())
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
