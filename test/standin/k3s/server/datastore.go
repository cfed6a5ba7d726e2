package server

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

const (
	etcdClientPort  = 2379
	etcdPeerPort    = 2380
	plainClientPort = 2399
	plainPeerPort   = 2400
)

// connectDatastore reaches an external etcd. With none configured k3s would
// use SQLite, for which a private etcd stands in.
func (s *server) connectDatastore(ctx context.Context) error {
	if s.Datastore == "" {
		if err := kube.WriteFile(s.ServerPath("db/state.db"), nil, 0o600); err != nil {
			return err
		}
		client, p, err := s.plainEtcd(ctx, s.ServerPath("db/state.etcd"), s.fail)
		if err != nil {
			return err
		}
		s.etcd, s.kv = client, client
		return s.keep(p.Stop, nil)
	}
	if !strings.HasPrefix(s.Datastore, "http") {
		return errors.New("the stand-in takes only etcd as its datastore-endpoint")
	}
	s.etcd = kube.EtcdClient{URLs: strings.Split(s.Datastore, ","), TLS: s.DatastoreTLS}
	s.kv = s.etcd
	return rig.Poll(ctx, machine.Logged("Waiting for the datastore", func() error { return s.etcd.Ping(ctx) }))
}

// plainEtcd runs a lone etcd without TLS.
func (s *server) plainEtcd(ctx context.Context, dir string, lost func(error), args ...string) (kube.EtcdClient, *rig.Process, error) {
	m := kube.EtcdMember{
		Name: s.NodeName, DataDir: dir, Args: append(args, kube.QuickElection...),
		ClientURL: "http://" + s.Address(plainClientPort), PeerURL: "http://" + s.Address(plainPeerPort),
	}
	client := kube.EtcdClient{URLs: []string{m.ClientURL}}
	p, err := machine.Launch(ctx, m.Command(), s.logDir(), client.Ping, lost)
	return client, p, err
}

// fromOwnData reads the record from a copy of this member's data, which lacks
// whatever happened while the member was down.
func (s *server) fromOwnData(ctx context.Context) (bootstrap.Data, error) {
	log.Print("Starting temporary etcd to reconcile with datastore")
	dir := s.ServerPath("db/etcd-tmp")
	defer func() { _ = os.RemoveAll(dir) }()
	leftovers, _ := filepath.Glob(s.ServerPath("db/etcd/member/wal/*.tmp")) // 64 MB of nothing
	for _, path := range append(leftovers, dir) {
		_ = os.RemoveAll(path)
	}
	if err := os.CopyFS(dir, os.DirFS(s.ServerPath("db/etcd"))); err != nil {
		return nil, err
	}
	client, p, err := s.plainEtcd(ctx, dir, func(error) {}, "--force-new-cluster")
	if err != nil {
		return nil, fmt.Errorf("failed to reconcile with temporary etcd: %w", err)
	}
	defer p.Kill()
	return bootstrap.Record{KV: client, Password: s.password}.Load(ctx)
}

// startDatastore starts the embedded member, if there is one, and fills an
// empty datastore. A server whose password is not the record's ends here.
func (s *server) startDatastore(ctx context.Context) error {
	if s.embedded() {
		if err := s.startMember(ctx); err != nil {
			return err
		}
	}
	var err error
	if gaveUp := rig.Poll(ctx, machine.Logged("Saving bootstrap data", func() error {
		if err = s.save(ctx, false); errors.Is(err, bootstrap.ErrOtherToken) {
			return nil
		}
		return err
	})); gaveUp != nil {
		return gaveUp
	}
	return err
}

func (s *server) memberName() (string, error) {
	path := s.ServerPath("db/etcd/name")
	name, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		name = []byte(s.NodeName + "-" + token.Random(4))
		err = kube.WriteFile(path, name, 0o600)
	}
	return string(name), err
}

func (s *server) startMember(ctx context.Context) error {
	name, err := s.memberName()
	if err != nil {
		return err
	}
	m := kube.EtcdMember{Name: name, DataDir: s.ServerPath("db/etcd"), ClientURL: s.URL(etcdClientPort), PeerURL: s.URL(etcdPeerPort)}
	m = m.WithK3sTLS(s.ServerPath("tls"))
	if machine.InGuest() {
		m.Args = []string{"--listen-client-urls=" + m.ClientURL + ",https://" + rig.Loopback(etcdClientPort)}
	}
	s.etcd = kube.EtcdClient{URLs: []string{m.ClientURL}, TLS: kube.EtcdClientTLS(s.ServerPath("tls"))}
	s.kv = s.etcd
	ready := s.etcd.Ping
	if !s.isMember() && s.JoinURL != "" {
		var peers kube.EtcdClient
		if err := rig.Poll(ctx, machine.Logged("Waiting to join etcd", func() (err error) {
			if peers, err = s.peers(ctx); err == nil {
				m, err = machine.AddMember(ctx, peers, m, true)
			}
			return err
		})); err != nil {
			return err
		}
		ready = func(ctx context.Context) error {
			if err := machine.Promote(ctx, peers, m.PeerURL); err != nil {
				return err
			}
			return s.etcd.Ping(ctx)
		}
	}
	p, err := machine.Launch(ctx, m.Command(), s.logDir(), ready, s.fail)
	if err != nil {
		return err
	}
	log.Print("etcd data store connection OK")
	return s.keep(p.Stop, nil) // on SIGTERM a leader hands over first
}

// peers asks the server in the join URL for the voting members.
func (s *server) peers(ctx context.Context) (kube.EtcdClient, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var members []kube.Member
	err := s.join.Get(ctx, "/db/info", &members)
	peers := kube.EtcdClient{TLS: s.etcd.TLS}
	for _, member := range members {
		if !member.IsLearner {
			peers.URLs = append(peers.URLs, member.ClientURLs...)
		}
	}
	return peers, err
}
