// Package etcdapi makes the few calls to an etcd member that a node needs.
//
// It speaks gRPC because k3s moves etcd's HTTP routes off the client port. See
// listenClientHTTPURLs in k3s-io/k3s, pkg/etcd/etcd.go. Three small requests are
// not worth the memory of a gRPC library.
package etcdapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
)

const (
	// A gRPC message follows a byte that says whether it is compressed, and four with its length.
	frameHeader = 5
	maxAnswer   = 1 << 20
)

// Client has the credentials for any member of one cluster.
type Client struct {
	Roots *x509.CertPool
	Pair  tls.Certificate
}

// StatusError is a member's refusal.
type StatusError struct {
	// Code is gRPC's, in digits.
	Code, Message string
}

func (e StatusError) Error() string {
	return fmt.Sprintf("gRPC status %.10q: %.200q", e.Code, e.Message)
}

// call sends one message to the member at address, and returns the one that it answers with.
func (c Client) call(ctx context.Context, address, method string, message []byte) ([]byte, error) {
	frame := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))) //nolint:gosec // a few bytes
	body := bytes.NewReader(append(frame, message...))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+"/etcdserverpb."+method, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")
	config := &tls.Config{
		RootCAs:              c.Roots,
		MinVersion:           tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.Pair, nil },
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return nil, err
	}
	result := response.Trailer
	if response.Header.Get("Grpc-Status") != "" {
		result = response.Header // a call that fails at once has no trailer
	}
	if code := result.Get("Grpc-Status"); code != "0" {
		return nil, StatusError{Code: code, Message: result.Get("Grpc-Message")}
	}
	return answer[min(frameHeader, len(answer)):], nil
}
