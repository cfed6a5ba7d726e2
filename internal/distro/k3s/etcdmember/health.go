// Package etcdmember checks the embedded etcd member of a k3s or RKE2 server.
package etcdmember

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Port is a member's client port. See listenClientURLs in k3s-io/k3s, pkg/etcd/etcd.go.
const Port = "2379"

const timeout = 10 * time.Second

// Health fails unless the member at address is part of a quorum.
//
// It asks for /health where the port serves that. Newer releases keep the port for
// gRPC alone: see listenClientHTTPURLs in k3s-io/k3s, pkg/etcd/etcd.go.
func Health(ctx context.Context, address string, roots *x509.CertPool, pair tls.Certificate) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	config := &tls.Config{
		RootCAs:              roots,
		MinVersion:           tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()

	healthy, served := getHealth(ctx, client, address)
	if !served {
		healthy = readKey(ctx, client, address)
	}
	if !healthy {
		return fmt.Errorf("the etcd member at %s is not healthy, or does not answer", address)
	}
	return nil
}

func getHealth(ctx context.Context, client *http.Client, address string) (healthy, served bool) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/health", nil)
	if err != nil {
		return false, false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false, false
	}
	defer resp.Body.Close()
	var answer struct{ Health string }
	_ = json.NewDecoder(resp.Body).Decode(&answer) // it then says nothing
	return answer.Health == "true", answer.Health != ""
}

// rangeRequest is a gRPC message that asks for the key "health": a byte for no
// compression, a length of 8, and protobuf field 1 with 6 bytes. Sending these
// fixed bytes spares the program etcd's client and gRPC.
const rangeRequest = "\x00" + "\x00\x00\x00\x08" + "\x0a\x06health"

// readKey reports whether a read succeeds. By default that takes a quorum.
func readKey(ctx context.Context, client *http.Client, address string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+"/etcdserverpb.KV/Range", strings.NewReader(rangeRequest))
	if err != nil {
		return false
	}
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set("TE", "trailers")
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	// The status comes after the body.
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.Trailer.Get("Grpc-Status") == "0"
}
