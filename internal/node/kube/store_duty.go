package kube

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	readStore Duty = "store"
	// readStoreTerm is how long the other servers wait for a reader that has gone silent.
	readStoreTerm = time.Minute
	// recordsAnnotation says which records the reader last found.
	recordsAnnotation = "k3spki/records"
)

// StoreDuty is the duty to read the store for all servers. It implements records.Duty.
type StoreDuty struct {
	API Client
	// Name is this server's.
	Name string
	Now  func() time.Time
}

// read returns the zero Lease if there is none.
func (d StoreDuty) read(ctx context.Context) (lease, error) {
	var current lease
	err := d.API.call(ctx, http.MethodGet, leasesPath+"/"+readStore.leaseName(), nil, nil, &current)
	if err != nil && !apierrors.IsNotFound(err) {
		return lease{}, fmt.Errorf("reading the Lease kube-system/%s: %w", readStore.leaseName(), err)
	}
	return current, nil
}

// Look implements records.Duty.
func (d StoreDuty) Look(ctx context.Context) (holder, note string, err error) {
	current, err := d.read(ctx)
	if err != nil {
		return "", "", err
	}
	left := current.expires().Sub(d.Now())
	switch {
	case left <= 0:
		return "", "", nil
	case left > 2*readStoreTerm:
		// Its holder may be long dead, so it is not to be relied on.
		return "", "", fmt.Errorf("the Lease kube-system/%s was renewed in the future; check the clock of %s", readStore.leaseName(), current.Spec.Holder)
	}
	return current.Spec.Holder, current.Metadata.Annotations[recordsAnnotation], nil
}

// Take implements records.Duty.
func (d StoreDuty) Take(ctx context.Context, note string) (bool, error) {
	taken, err := d.API.TakeDuty(ctx, readStore, d.Name, d.Now(), readStoreTerm)
	if !taken {
		return false, err
	}
	current, err := d.read(ctx)
	if err != nil || current.Spec.Holder != d.Name {
		return false, err
	}
	if current.Metadata.Annotations[recordsAnnotation] == note {
		return true, nil
	}
	next := current.successor(readStore.leaseName())
	next.Spec = current.Spec
	next.Metadata.Annotations[recordsAnnotation] = note
	return true, d.API.put(ctx, next)
}

// GiveUp implements records.Duty.
func (d StoreDuty) GiveUp(ctx context.Context) error {
	current, err := d.read(ctx)
	if err != nil || current.Spec.Holder != d.Name {
		return err
	}
	return d.API.put(ctx, current.successor(readStore.leaseName()))
}
