package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

const (
	caRoute      = "/v1beta1/ca"
	membersRoute = "/v1beta1/etcd/members"
)

type caAnswer struct {
	Key   []byte `json:"key"`
	Cert  []byte `json:"cert"`
	SAKey []byte `json:"saKey,omitempty"`
	SAPub []byte `json:"saPub,omitempty"`
}

type memberRequest struct {
	Node        string `json:"node"`
	PeerAddress string `json:"peerAddress"`
}

type memberAnswer struct {
	CA             caAnswer `json:"ca"`
	InitialCluster []string `json:"initialCluster"`
}

func (n *node) isMember() bool { return kube.Exists(filepath.Join(n.data, "etcd/member/snap/db")) }

// ask repeats a call to the join API, as the token may not be applied yet.
func ask(ctx context.Context, peer kube.Client, method, route string, in, out any) error {
	return rig.Poll(ctx, machine.Logged("Failed to join", func() error { return peer.Do(ctx, method, route, in, out) }))
}

// fetchCA overwrites the cluster CA and the service-account pair.
func (n *node) fetchCA(ctx context.Context, peer kube.Client) error {
	var ca caAnswer
	if err := ask(ctx, peer, http.MethodGet, caRoute, nil, &ca); err != nil {
		return err
	}
	return errors.Join(n.write(clusterCA, ".crt", ca.Cert, ca.Key), n.write("sa", ".pub", ca.SAPub, ca.SAKey))
}

// joinEtcd keeps an etcd CA that is complete on disk, even another one.
func (n *node) joinEtcd(ctx context.Context, peer kube.Client, m *kube.EtcdMember) error {
	var answer memberAnswer
	if err := ask(ctx, peer, http.MethodPost, membersRoute, memberRequest{m.Name, m.PeerURL}, &answer); err != nil {
		return err
	}
	m.Cluster = answer.InitialCluster
	m.Joining = true
	if kube.Exists(n.pki(etcdCA+".crt"), n.pki(etcdCA+".key")) {
		return nil
	}
	return n.write(etcdCA, ".crt", answer.CA.Cert, answer.CA.Key)
}

// serveJoinAPI keeps the certificate that it reads now.
func (c *controller) serveJoinAPI() (stop func(), err error) {
	cert, err := tls.LoadX509KeyPair(c.pki("k0s-api.crt"), c.pki("k0s-api.key"))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"GET " + caRoute:       c.answerCA,
		"POST " + membersRoute: c.answerMember,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if !c.mayJoin(r) {
				http.Error(w, "go away", http.StatusUnauthorized)
			} else if value, err := answer(r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			} else {
				_ = json.NewEncoder(w).Encode(value)
			}
		})
	}
	return machine.Serve(c.address(joinPort), &tls.Config{Certificates: []tls.Certificate{cert}}, mux)
}

func (c *controller) answerCA(*http.Request) (any, error) {
	ca, caErr := kube.ReadPair(c.pki(clusterCA))
	key, keyErr := os.ReadFile(c.pki("sa.key"))
	public, publicErr := os.ReadFile(c.pki("sa.pub"))
	return caAnswer{ca.Key, ca.Cert, key, public}, errors.Join(caErr, keyErr, publicErr)
}

func (c *controller) answerMember(r *http.Request) (any, error) {
	var request memberRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	m, err := machine.AddMember(r.Context(), c.etcd(), kube.EtcdMember{Name: request.Node, PeerURL: request.PeerAddress}, false)
	ca, caErr := kube.ReadPair(c.pki(etcdCA))
	return memberAnswer{caAnswer{Key: ca.Key, Cert: ca.Cert}, m.Cluster}, errors.Join(err, caErr)
}
