package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/config"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/listener"
)

// resetFlag is left by a reset, and removed by the start that follows.
const resetFlag = "db/reset-flag"

// A snapshot is every key of one revision. etcd's own format would need etcdutl.
type snapshot map[string][]byte

// SaveSnapshot is "etcd-snapshot save", on a server that is running.
func SaveSnapshot(ctx context.Context, node *config.Node) error {
	etcd := kube.EtcdClient{URLs: []string{node.URL(etcdClientPort)}, TLS: kube.EtcdClientTLS(node.ServerPath("tls"))}
	keys, err := etcd.List(ctx, "/")
	if err != nil {
		return err
	}
	data, err := json.Marshal(snapshot(keys))
	if err != nil {
		return err
	}
	name := fmt.Sprintf("db/snapshots/on-demand-%s-%d", node.NodeName, time.Now().Unix())
	return kube.WriteFile(node.ServerPath(name), data, 0o600)
}

// restore is "server --cluster-reset". It begins like any start, with what the
// disk holds, and looks at the snapshot's record only once etcd runs on it.
func (s *server) restore(ctx context.Context) error {
	if s.JoinURL != "" {
		return errors.New("cannot perform cluster-reset while server URL is set - remove server from configuration before resetting")
	}
	// token-file does not count here, although its token is the one that is used.
	// See run in k3s-io/k3s, pkg/cli/server/server.go.
	if saved := s.ServerPath("token"); !s.HasPlainToken && !kube.Exists(saved) {
		return fmt.Errorf("%s does not exist, please pass --token to complete the restoration", saved)
	}
	var keys snapshot
	data, err := os.ReadFile(s.RestorePath)
	if err == nil {
		err = json.Unmarshal(data, &keys)
	}
	if err != nil {
		return fmt.Errorf("the stand-in resets only from a snapshot of its own: %w", err)
	}
	if s.password, err = s.knownPassword(); err != nil {
		return err
	}
	if err := s.prepare(); err != nil {
		return err
	}
	if _, err := listener.Open(s.tree()); err != nil {
		return err
	}
	if err := s.replaceDatastore(ctx, keys); err != nil {
		return err
	}

	stored, err := s.record().Load(ctx)
	if err != nil {
		return err
	}
	if err := os.CopyFS(s.ServerPath(stamped("tls")), os.DirFS(s.ServerPath("tls"))); err != nil {
		return err
	}
	// The datastore wins, but passwd is then made to agree with the configuration again.
	if err := errors.Join(stored.Write(s.ServerPath("")), s.prepare()); err != nil {
		return err
	}
	log.Print("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now")
	return nil
}

func stamped(name string) string { return fmt.Sprintf("%s-%d", name, time.Now().UnixNano()) }

// replaceDatastore starts a lone member that holds keys.
func (s *server) replaceDatastore(ctx context.Context, keys snapshot) error {
	if err := os.Rename(s.ServerPath("db/etcd"), s.ServerPath(stamped("db/etcd-old"))); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := errors.Join(kube.WriteFile(s.ServerPath(resetFlag), nil, 0o600), s.startMember(ctx)); err != nil {
		return err
	}
	for key, value := range keys {
		if err := s.kv.Put(ctx, key, value); err != nil {
			return err
		}
	}
	return nil
}

// forgetOwnPassword follows a reset: the snapshot may know this node's name
// from another machine.
func (s *server) forgetOwnPassword(ctx context.Context) error {
	err := s.api.Do(ctx, http.MethodDelete, secrets+"/"+s.passwordSecret(s.NodeName), nil, nil)
	if kube.Code(err) == http.StatusNotFound {
		return nil
	}
	return err
}
