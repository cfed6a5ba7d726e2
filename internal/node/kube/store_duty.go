package kube

import (
	"context"
	"fmt"
	"time"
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

// Look implements records.Duty.
func (d StoreDuty) Look(ctx context.Context) (holder, note string, err error) {
	current, err := d.API.readDuty(ctx, readStore)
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
	current, err := d.API.readDuty(ctx, readStore)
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
	return d.API.giveUpDuty(ctx, readStore, d.Name)
}
