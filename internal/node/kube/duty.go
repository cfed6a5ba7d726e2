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
)

// Duty is work that one server at a time does for all. Each duty has a Lease of
// its own, because servers differ in what they are able and allowed to do.
type Duty string

func (d Duty) leaseName() string { return "k3spki-duty-" + string(d) }

// TakeDuty reports whether the server called name has the duty. It takes a duty
// that is free or has lapsed, and keeps its own for another term.
func (c Client) TakeDuty(ctx context.Context, duty Duty, name string, now time.Time, term time.Duration) (bool, error) {
	current, err := c.readDuty(ctx, duty)
	if err != nil {
		return false, err
	}
	left := current.expires().Sub(now)
	ours := current.Spec.Holder == name
	switch {
	case !ours && left > 0:
		return false, nil
	case ours && left > term*2/3:
		return true, nil
	}
	next := current.successor(duty.leaseName())
	next.Spec.Holder = name
	next.Spec.Renewed = metav1.NewMicroTime(now)
	next.Spec.Seconds = max(1, int64(term/time.Second))
	err = c.put(ctx, next)
	if errors.Is(err, rollout.ErrRace) {
		return false, nil
	}
	return err == nil, err
}

// readDuty returns the zero Lease if there is none.
func (c Client) readDuty(ctx context.Context, duty Duty) (lease, error) {
	var current lease
	err := c.call(ctx, http.MethodGet, leasesPath+"/"+duty.leaseName(), nil, nil, &current)
	if err != nil && !apierrors.IsNotFound(err) {
		return lease{}, fmt.Errorf("reading the Lease kube-system/%s: %w", duty.leaseName(), err)
	}
	return current, nil
}

// giveUpDuty frees a duty, if the server called name has it.
func (c Client) giveUpDuty(ctx context.Context, duty Duty, name string) error {
	current, err := c.readDuty(ctx, duty)
	if err != nil || current.Spec.Holder != name {
		return err
	}
	return c.put(ctx, current.successor(duty.leaseName()))
}
