package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// EtcdTLS names the files of one side of an etcd connection. The zero value
// means plain HTTP.
type EtcdTLS struct{ CAFile, CertFile, KeyFile string }

// NewEtcdTLS names the files of a CA and a leaf by their bases under dir.
func NewEtcdTLS(dir, ca, leaf string) EtcdTLS {
	return EtcdTLS{filepath.Join(dir, ca+".crt"), filepath.Join(dir, leaf+".crt"), filepath.Join(dir, leaf+".key")}
}

// EtcdClientTLS names the files with which k3s reaches its embedded etcd.
func EtcdClientTLS(tlsDir string) EtcdTLS { return NewEtcdTLS(tlsDir, EtcdServerCA, "etcd/client") }

// An EtcdMember is the configuration of one etcd process.
type EtcdMember struct {
	Name, DataDir      string
	ClientURL, PeerURL string
	Client, Peer       EtcdTLS
	Cluster            []string // NAME=PEER-URL of every first member; empty for one alone
	Joining            bool     // Cluster is running already
	Args               []string
}

// WithK3sTLS returns the member with the TLS settings of k3s's embedded etcd.
func (m EtcdMember) WithK3sTLS(tlsDir string) EtcdMember {
	m.Client = NewEtcdTLS(tlsDir, EtcdServerCA, "etcd/server-client")
	m.Peer = NewEtcdTLS(tlsDir, EtcdPeerCA, "etcd/peer-server-client")
	return m
}

// Command returns the member's command line. Args come last, and so override.
func (m EtcdMember) Command() rig.Command {
	if len(m.Cluster) == 0 {
		m.Cluster = []string{m.Name + "=" + m.PeerURL}
	}
	args := []string{
		"--name=" + m.Name, "--data-dir=" + m.DataDir,
		"--listen-client-urls=" + m.ClientURL, "--advertise-client-urls=" + m.ClientURL,
		"--listen-peer-urls=" + m.PeerURL, "--initial-advertise-peer-urls=" + m.PeerURL,
		"--initial-cluster=" + strings.Join(m.Cluster, ","),
		"--heartbeat-interval=100", "--election-timeout=1500",
		"--unsafe-no-fsync", "--log-level=error",
		"--strict-reconfig-check=false", // it holds each change of members back for seconds
	}
	if m.Joining {
		args = append(args, "--initial-cluster-state=existing")
	}
	for prefix, side := range map[string]EtcdTLS{"--": m.Client, "--peer-": m.Peer} {
		if side != (EtcdTLS{}) {
			args = append(args, prefix+"client-cert-auth", prefix+"trusted-ca-file="+side.CAFile,
				prefix+"cert-file="+side.CertFile, prefix+"key-file="+side.KeyFile)
		}
	}
	return rig.Command{Path: "etcd", Args: append(args, m.Args...), Env: []string{"GOGC=300"}}
}

// An EtcdClient calls etcd through its JSON gateway, trying each URL in turn.
type EtcdClient struct {
	URLs []string
	TLS  EtcdTLS
}

// Call posts to a method of the gateway, such as "kv/range".
func (e EtcdClient) Call(ctx context.Context, method string, in, out any) error {
	var c Client
	for path, into := range map[string]*[]byte{e.TLS.CAFile: &c.Roots, e.TLS.CertFile: &c.Cert.Cert, e.TLS.KeyFile: &c.Cert.Key} {
		if path == "" {
			continue
		}
		var err error
		if *into, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	errs := []error{errors.New("calling etcd")}
	for _, c.URL = range e.URLs {
		err := c.Do(ctx, http.MethodPost, "/v3/"+method, in, out)
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// List returns the keys that start with a prefix, and their values. The read
// is linearizable, so it also shows that the member has a quorum.
func (e EtcdClient) List(ctx context.Context, prefix string) (map[string][]byte, error) {
	var answer struct{ Kvs []struct{ Key, Value []byte } }
	err := e.Call(ctx, "kv/range", Object{"key": []byte(prefix), "range_end": []byte(prefix + "\xff")}, &answer)
	values := map[string][]byte{}
	for _, kv := range answer.Kvs {
		values[string(kv.Key)] = kv.Value
	}
	return values, err
}

// Ping fails unless the client is let in and the member has a quorum.
func (e EtcdClient) Ping(ctx context.Context) error {
	_, err := e.List(ctx, "health")
	return err
}

// Put sets a key.
func (e EtcdClient) Put(ctx context.Context, key string, value []byte) error {
	return e.Call(ctx, "kv/put", Object{"key": []byte(key), "value": value}, nil)
}

// PutNew sets a key unless it exists, and reports whether it did.
func (e EtcdClient) PutNew(ctx context.Context, key string, value []byte) (bool, error) {
	var answer struct{ Succeeded bool }
	err := e.Call(ctx, "kv/txn", Object{
		"compare": []Object{{"key": []byte(key), "target": "CREATE", "create_revision": 0}},
		"success": []Object{{"request_put": Object{"key": []byte(key), "value": value}}},
	}, &answer)
	return answer.Succeeded, err
}

// Delete removes a key.
func (e EtcdClient) Delete(ctx context.Context, key string) error {
	return e.Call(ctx, "kv/deleterange", Object{"key": []byte(key)}, nil)
}

// A Member is an entry in etcd's list of members.
type Member struct {
	ID                   json.Number
	Name                 string
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// Members lists the cluster's members.
func (e EtcdClient) Members(ctx context.Context) ([]Member, error) {
	var answer struct{ Members []Member }
	err := e.Call(ctx, "cluster/member/list", Object{}, &answer)
	return answer.Members, err
}

// QuickElection holds the arguments for a member that will always be alone.
var QuickElection = []string{"--heartbeat-interval=10", "--election-timeout=100"}
