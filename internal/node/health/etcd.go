package health

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcdapi"
)

// statusPermissionDenied is one of gRPC's status codes.
const statusPermissionDenied = "7"

// EtcdVoter fails unless the etcd member at address has a vote, a leader and a quorum.
func EtcdVoter(ctx context.Context, address string, roots *x509.CertPool, pair tls.Certificate) error {
	err := etcdapi.Client{Roots: roots, Pair: pair}.Read(ctx, address)
	refusal, answered := errors.AsType[etcdapi.StatusError](err)
	switch {
	// With its user database on, etcd checks rights only after the quorum has answered.
	case err == nil, refusal.Code == statusPermissionDenied:
		return nil
	case !answered:
		return UnfitError{Reason: "the etcd member does not answer, or has no quorum", Cause: err}
	case strings.Contains(refusal.Message, "learner"):
		return UnfitError{Reason: "the etcd member is a learner, and has no vote yet"}
	}
	return UnfitError{Reason: "the etcd member is not healthy", Cause: err}
}
