package health

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// readHealthKey is a gRPC frame of 8 bytes, with a RangeRequest for the key "health".
const readHealthKey = "\x00\x00\x00\x00\x08" + "\x0a\x06health"

// gRPC's status codes.
const (
	statusOK               = "0"
	statusPermissionDenied = "7"
)

// EtcdVoter fails unless the etcd member at address completes a linearizable read.
// That takes a leader and a quorum, and a learner refuses it. See
// isRPCSupportedForLearner in etcd-io/etcd, server/etcdserver/api/v3rpc/util.go.
//
// It speaks gRPC because k3s moves etcd's HTTP routes off the client port. See
// listenClientHTTPURLs in k3s-io/k3s, pkg/etcd/etcd.go. One fixed request is not
// worth the memory of a gRPC library.
func EtcdVoter(ctx context.Context, address string, roots *x509.CertPool, pair tls.Certificate) error {
	config := &tls.Config{
		RootCAs:              roots,
		MinVersion:           tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	}
	result, err := readKey(ctx, address, config)
	if err != nil {
		return UnfitError{Reason: "the etcd member does not answer, or has no quorum", Cause: err}
	}
	status := result.Get("Grpc-Status")
	message := result.Get("Grpc-Message")
	switch {
	// With its user database on, etcd checks rights only after the quorum has answered.
	case status == statusOK, status == statusPermissionDenied:
		return nil
	case strings.Contains(message, "learner"):
		return UnfitError{Reason: "the etcd member is a learner, and has no vote yet"}
	}
	return UnfitError{Reason: "the etcd member is not healthy", Cause: fmt.Errorf("gRPC status %.10q: %.200q", status, message)}
}

// readKey returns the fields in which gRPC gives a call's result.
func readKey(ctx context.Context, address string, config *tls.Config) (http.Header, error) {
	url := "https://" + address + "/etcdserverpb.KV/Range"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(readHealthKey))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return nil, err
	}
	if response.Header.Get("Grpc-Status") != "" {
		return response.Header, nil // a call that fails at once has no trailer
	}
	return response.Trailer, nil
}
