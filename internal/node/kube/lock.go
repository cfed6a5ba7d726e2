package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

const (
	leasesPath       = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	lockName         = "k3spki"
	recordAnnotation = "k3spki/record"
)

type lease struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Holder  string           `json:"holderIdentity,omitempty"`
		Seconds int64            `json:"leaseDurationSeconds,omitempty"`
		Renewed metav1.MicroTime `json:"renewTime,omitzero"`
	} `json:"spec"`
}

func (l lease) expires() time.Time {
	return l.Spec.Renewed.Add(time.Duration(l.Spec.Seconds) * time.Second)
}

// put creates the Lease, or replaces the version that it names.
func (c Client) put(ctx context.Context, l lease) error {
	method, path := http.MethodPut, leasesPath+"/"+l.Metadata.Name
	if l.Metadata.ResourceVersion == "" {
		method, path = http.MethodPost, leasesPath
	}
	switch err := c.call(ctx, method, path, nil, l, nil); {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return rollout.ErrRace
	case err != nil:
		return fmt.Errorf("writing the Lease kube-system/%s: %w", l.Metadata.Name, err)
	}
	return nil
}

// Lock is the lock as it was read.
type Lock struct {
	rollout.Lock

	version string
}

// ReadLock returns the lock, which is free and empty until it is first written.
func (c Client) ReadLock(ctx context.Context) (Lock, error) {
	var l lease
	switch err := c.call(ctx, http.MethodGet, leasesPath+"/"+lockName, nil, nil, &l); {
	case apierrors.IsNotFound(err):
		return Lock{}, nil
	case err != nil:
		return Lock{}, fmt.Errorf("reading the Lease kube-system/%s: %w", lockName, err)
	}
	lock := Lock{rollout.Lock{Holder: l.Spec.Holder, Expires: l.expires()}, l.Metadata.ResourceVersion}
	if text := l.Metadata.Annotations[recordAnnotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &lock.Record); err != nil {
			return Lock{}, fmt.Errorf("the annotation %s of the Lease kube-system/%s is damaged (%w); delete the Lease", recordAnnotation, lockName, err)
		}
	}
	return lock, nil
}

// SwapLock replaces old with next, or fails with rollout.ErrRace if it has changed.
func (c Client) SwapLock(ctx context.Context, old Lock, next rollout.Lock, now time.Time) error {
	record, err := json.Marshal(next.Record)
	if err != nil {
		return err
	}
	l := lease{Metadata: metav1.ObjectMeta{Name: lockName, ResourceVersion: old.version, Annotations: map[string]string{recordAnnotation: string(record)}}}
	if next.Holder != "" {
		l.Spec.Holder, l.Spec.Renewed, l.Spec.Seconds = next.Holder, metav1.NewMicroTime(now), max(1, int64(next.Expires.Sub(now)/time.Second))
	}
	return c.put(ctx, l)
}
