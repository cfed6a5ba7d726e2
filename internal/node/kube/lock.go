package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
)

const (
	lockName         = "k3spki"
	recordAnnotation = "k3spki/record"
)

// Lock is the lock as it was read.
type Lock struct {
	rollout.Lock

	// Newer is set if a later release wrote the record in a format of its own.
	// The record is then zero.
	Newer error

	lease lease
}

// ReadLock returns the lock, which is free and empty until it is first written.
func (c Client) ReadLock(ctx context.Context) (Lock, error) {
	var lock Lock
	err := c.call(ctx, http.MethodGet, leasesPath+"/"+lockName, nil, nil, &lock.lease)
	switch {
	case apierrors.IsNotFound(err):
		return Lock{}, nil
	case err != nil:
		return Lock{}, fmt.Errorf("reading the Lease kube-system/%s: %w", lockName, err)
	}
	lock.Holder = lock.lease.Spec.Holder
	lock.Expires = lock.lease.expires()
	text := lock.lease.Metadata.Annotations[recordAnnotation]
	if text == "" {
		return lock, nil
	}
	var record rollout.Record
	err = versioned.Decode(text, &record)
	switch {
	case errors.Is(err, versioned.ErrNewer):
		lock.Newer = fmt.Errorf("the Lease kube-system/%s %w", lockName, err)
	case err != nil:
		return Lock{}, fmt.Errorf("the annotation %s of the Lease kube-system/%s is damaged (%w); delete the Lease", recordAnnotation, lockName, err)
	default:
		lock.Record = record
	}
	return lock, nil
}

// SwapLock replaces old with next, or fails with rollout.ErrRace if it has changed.
func (c Client) SwapLock(ctx context.Context, old Lock, next rollout.Lock, now time.Time) error {
	record, err := versioned.Encode(next.Record, old.lease.Metadata.Annotations[recordAnnotation])
	if err != nil {
		return fmt.Errorf("the Lease kube-system/%s %w", lockName, err)
	}
	replacement := old.lease.successor(lockName)
	replacement.Metadata.Annotations[recordAnnotation] = string(record)
	if next.Holder != "" {
		replacement.Spec.Holder = next.Holder
		replacement.Spec.Renewed = metav1.NewMicroTime(now)
		replacement.Spec.Seconds = max(1, int64(next.Expires.Sub(now)/time.Second))
	}
	return c.put(ctx, replacement)
}
