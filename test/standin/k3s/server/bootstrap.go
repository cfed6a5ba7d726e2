package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/agent"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
)

// isMember reports whether the server has been part of an embedded etcd cluster.
func (s *server) isMember() bool { return kube.Exists(s.ServerPath("db/etcd/member/wal")) }

// embedded reports whether the server runs a member of an etcd cluster.
func (s *server) embedded() bool {
	return s.isMember() || s.Datastore == "" && (s.ClusterInit || s.JoinURL != "" && s.Token != "")
}

// fetchBootstrap finds the cluster's bootstrap data, if there is a cluster,
// and reconciles the disk with it.
func (s *server) fetchBootstrap(ctx context.Context) error {
	var err error
	if s.password, err = s.knownPassword(); err != nil {
		return err
	}
	var stored bootstrap.Data
	switch {
	case !s.ComparesAtStart() && kube.Exists(s.stamp()):
		log.Print("Cluster bootstrap already complete")
		if !s.embedded() {
			err = s.connectDatastore(ctx)
		}
	case !s.embedded():
		stored, err = s.fromDatastore(ctx)
	case s.isMember():
		stored, err = s.fromPeerOrOwnData(ctx)
	case s.JoinURL != "":
		stored, err = s.fromFirstJoin(ctx)
	default:
		log.Print("Managed etcd cluster initializing")
	}
	if err != nil || stored == nil {
		return err
	}
	return bootstrap.Reconcile(s.ServerPath(""), stored)
}

// stamp is the file with which old releases note that they have the bootstrap data.
// See shouldBootstrapLoad in k3s-io/k3s, pkg/cluster/bootstrap.go.
func (s *server) stamp() string {
	sum := sha256.Sum256([]byte(s.Token))
	return s.ServerPath(fmt.Sprintf("db/joined-%x", sum[:6]))
}

func (s *server) fromDatastore(ctx context.Context) (bootstrap.Data, error) {
	if err := s.connectDatastore(ctx); err != nil || s.password == "" {
		return nil, err
	}
	return bootstrap.Record{KV: s.kv, Password: s.password}.LoadOrLock(ctx)
}

func (s *server) fromPeerOrOwnData(ctx context.Context) (bootstrap.Data, error) {
	if s.JoinURL != "" && s.Token != "" {
		var stored bootstrap.Data
		peer, err := s.connect(ctx, s.Token, "server")
		if err == nil {
			err = peer.Get(ctx, s.Route("server-bootstrap"), &stored)
		}
		if err == nil {
			return stored, nil
		}
		log.Printf("Unable to reconcile with remote datastore: %v", err)
	}
	if !bootstrap.Populated(s.ServerPath("")) || s.password == "" {
		return nil, nil // k3s restores nothing here, and goes on to make new CAs
	}
	return s.fromOwnData(ctx)
}

func (s *server) fromFirstJoin(ctx context.Context) (bootstrap.Data, error) {
	if s.Token == "" {
		return nil, errors.New("token is required to join a cluster")
	}
	var err error
	if s.join, err = s.connect(ctx, s.Token, "server"); err != nil {
		return nil, fmt.Errorf("failed to validate token: %w", err)
	}
	if err := s.compareConfig(ctx); err != nil {
		return nil, fmt.Errorf("failed to validate server configuration: %w", err)
	}
	var stored bootstrap.Data
	err = s.join.Get(ctx, s.Route("server-bootstrap"), &stored)
	return stored, err
}

// compareConfig signs in as an agent, so a wrong hash in the agent token stops
// a join, while a wrong password only skips the comparison.
func (s *server) compareConfig(ctx context.Context) error {
	peer, err := s.connect(ctx, cmp.Or(s.AgentToken, s.Token), "node")
	if err != nil {
		return err
	}
	var theirs agent.ServerConfig
	if err := peer.Get(ctx, s.Route("config"), &theirs); err != nil {
		log.Printf("Skipping cluster configuration validation: %v", err)
	} else if theirs.Critical != s.Critical {
		return errors.New("critical configuration value mismatch between servers")
	}
	return nil
}

// connect checks the server in the join URL against a token. k3s also gives
// that check the server-ca.crt on its disk. The stand-in takes the strict view
// of this: unless the token's hash disowns the file, the peer must verify under it.
func (s *server) connect(ctx context.Context, text, user string) (kube.Client, error) {
	t, err := token.Parse(text)
	if err != nil {
		return kube.Client{}, err
	}
	peer, err := t.Connect(ctx, s.JoinURL, user)
	if local, _ := os.ReadFile(s.ServerPath("tls/server-ca.crt")); local != nil && strings.HasPrefix(token.HashCA(local), t.Hash) {
		peer.Roots = local
	}
	return peer, err
}

// save stores this server's own disk.
func (s *server) save(ctx context.Context, override bool) error {
	disk, err := bootstrap.Read(s.ServerPath(""))
	if err != nil {
		return err
	}
	return s.record().Save(ctx, disk, override)
}

func (s *server) record() bootstrap.Record { return bootstrap.Record{KV: s.kv, Password: s.password} }
