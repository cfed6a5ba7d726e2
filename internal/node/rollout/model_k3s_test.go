package rollout_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// This file is a model of k3s: how a server starts, and what its two rotation
// calls do. A password is its generation, and agent password 0 is the server's.

// passwd is cred/passwd. Its rows come in random order, so two files with the
// same passwords may differ.
type passwd struct {
	server, agent, order int
	written              time.Time
}

func (p passwd) sameBytes(other passwd) bool {
	return p.server == other.server && p.agent == other.agent && p.order == other.order
}

// bootstrap is the bootstrap files, on a disk or in the datastore.
type bootstrap struct {
	files   *files
	written time.Time
	passwd  *passwd
}

// record is the datastore's one key.
type record struct {
	bootstrap

	password int
}

type leaf struct {
	id              int
	issuer          *files
	renewAt, expiry time.Time
}

type node struct {
	name                           string
	agent, follower, joins, hooked bool
	// joined is set once it has its own data, and registered once it has a Node.
	joined, registered, lost bool
	// running is set while its process lives, and checked once that has saved to the datastore.
	running, checked bool
	// planned is set while it is down because sync restarted it.
	planned bool
	boots   int

	config rollout.TokenFiles
	disk   bootstrap
	// copy is its etcd member's copy of the datastore.
	copy record
	// accepts, savesWith and tokenFile are the passwords in memory, and that in server/token.
	accepts              passwd
	savesWith, tokenFile int
	leaf                 leaf
	leafAside, trigger   bool
	passwdAside          *passwd

	memory rollout.Memory
	report *rollout.Report
	turn   *rollout.Turn
	// released is set if its k3spki knows no waves.
	released bool
	// seen is the index of the newest state of the store that it has read.
	seen    int
	syncing bool
	verdict rollout.Decision
}

type k3s struct {
	random    *rand.Rand
	now       time.Time
	external  bool
	lifetime  time.Duration
	nodes     []*node
	datastore record
	listener  leaf
	leaves    int
}

func (k *k3s) where(keep func(*node) bool) []*node {
	var found []*node
	for _, n := range k.nodes {
		if keep(n) {
			found = append(found, n)
		}
	}
	return found
}

func (k *k3s) pick(keep func(*node) bool) *node {
	if found := k.where(keep); len(found) > 0 {
		return found[k.random.IntN(len(found))]
	}
	return nil
}

func (k *k3s) quorum() bool {
	votes := 0
	for _, n := range k.nodes {
		switch {
		case n.agent || n.follower || !n.registered:
		case n.running:
			votes++
		default:
			votes--
		}
	}
	return k.external || votes > 0
}

func (k *k3s) serves(n *node) bool { return !n.agent && n.running && n.checked && k.quorum() }

func (k *k3s) issue(by *files) leaf {
	k.leaves++
	share := 0.5 + 0.3*k.random.Float64()
	return leaf{k.leaves, by, k.now.Add(time.Duration(share * float64(k.lifetime))), k.now.Add(k.lifetime)}
}

// fromPeer is /server-bootstrap, which falls back to the peer's disk.
func (k *k3s) fromPeer(peer *node, password int) bootstrap {
	if k.datastore.password == password {
		return k.datastore.bootstrap
	}
	return peer.disk
}

var errToken = errors.New("bootstrap data already found and encrypted with different token")

func (k *k3s) fetch(n *node) (bootstrap, error) {
	password := n.config.ServerToken
	from := n.copy
	if k.external {
		from = k.datastore
	} else {
		peer := k.pick(func(p *node) bool { return k.serves(p) && !p.follower })
		if n.joins && peer != nil && peer.disk.files.hash == n.config.CAHash && peer.accepts.server == password {
			return k.fromPeer(peer, password), nil
		}
		if !n.joined || n.follower {
			return bootstrap{}, errors.New("failed to validate token")
		}
	}
	if from.password != password {
		return bootstrap{}, errToken
	}
	return from.bootstrap, nil
}

// start is a server's, up to the point where it needs a quorum.
func (k *k3s) start(n *node) error {
	stored, err := k.fetch(n)
	if err != nil {
		return err
	}
	newer := func(disk, stored time.Time) bool { return disk.Sub(stored) >= 3*time.Second }
	have := n.disk.passwd
	want := stored.passwd
	samePasswd := want == nil || have != nil && have.sameBytes(*want)
	switch {
	case !n.joined:
		n.disk = stored
	case n.disk.files != stored.files && newer(n.disk.written, stored.written):
		return errors.New("tls newer than datastore")
	case !samePasswd && have != nil && newer(have.written, want.written):
		return errors.New("cred/passwd newer than datastore")
	case n.disk.files != stored.files || !samePasswd:
		n.disk = stored
	}
	if p := n.disk.passwd; p == nil || p.server != n.config.ServerToken || p.agent != n.config.AgentToken {
		n.disk.passwd = &passwd{n.config.ServerToken, n.config.AgentToken, k.random.IntN(2), k.now}
	}
	n.accepts = *n.disk.passwd
	n.savesWith = n.config.ServerToken
	n.tokenFile = n.config.ServerToken
	// k3s's own renewal window is left out: nothing may count on it.
	if n.leafAside || n.leaf.issuer == nil || !n.leaf.issuer.certs[0].Equal(n.disk.files.certs[0]) || k.now.After(n.leaf.expiry) {
		n.leaf = k.issue(n.disk.files)
	}
	if n.trigger {
		k.listener = k.issue(n.disk.files)
	}
	n.leafAside = false
	n.trigger = false
	n.joined = true
	n.running = true
	n.checked = false
	n.boots++
	return nil
}

// finishStart is the save that every start makes, which fails on another token's record.
func (k *k3s) finishStart(n *node) error {
	n.copy = k.datastore
	if n.savesWith != k.datastore.password {
		n.running = false
		return errToken
	}
	n.checked = true
	n.registered = true
	n.planned = false
	return nil
}

// startAgent gets nowhere, and stays there, with a token that no server accepts.
func (k *k3s) startAgent(n *node) {
	if !n.running {
		n.running = true
		n.checked = false
		n.accepts = passwd{agent: n.config.AgentToken}
		n.copy.files = &files{hash: n.config.CAHash}
	}
	if peer := k.pick(k.serves); peer != nil && peer.accepts.agent == n.accepts.agent && peer.disk.files.hash == n.copy.files.hash {
		n.disk.files = peer.disk.files
		n.leaf = k.issue(peer.disk.files)
		n.checked = true
		n.registered = true
		n.joined = true
		n.boots++
	}
}

func (k *k3s) replicate() {
	for _, n := range k.where(func(n *node) bool { return !n.agent && n.running && n.checked }) {
		n.copy = k.datastore
	}
}

func (k *k3s) save(n *node, data bootstrap) error {
	if n.savesWith != k.datastore.password {
		return errToken
	}
	k.datastore.bootstrap = data
	k.replicate()
	return nil
}

// rotateCA fills in whatever it is not sent from the server's own disk.
func (k *k3s) rotateCA(n *node, upload *files) error {
	data := n.disk
	if upload != nil {
		if !passesRotateCA(data.files, upload) {
			return errors.New("certificate error")
		}
		data.files = upload
		data.written = k.now
	}
	return k.save(n, data)
}

// rotateToken takes its steps with no rollback, and fails after the given number of them.
func (k *k3s) rotateToken(n *node, next, steps int) error {
	if n.disk.passwd == nil {
		return errors.New("server token not found")
	}
	old := n.disk.passwd.server
	for step := range steps {
		switch step {
		case 0:
			n.disk.passwd = &passwd{next, n.disk.passwd.agent, k.random.IntN(2), k.now}
			n.tokenFile = next
		case 1:
			if k.datastore.password == old {
				k.datastore.password = next
				k.replicate()
			}
			n.savesWith = next
		default:
			return k.save(n, n.disk)
		}
	}
	return fmt.Errorf("token error after %d steps", steps)
}

func (k *k3s) remove(n *node) {
	k.nodes = slices.DeleteFunc(k.nodes, func(other *node) bool { return other == n })
}
