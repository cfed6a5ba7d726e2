package kube

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"

// lease is the part of a Kubernetes Lease that k3spki uses.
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

// successor returns a Lease that nobody holds, to replace l, which may be zero.
// It keeps the labels and annotations that others have set.
func (l lease) successor(name string) lease {
	next := lease{Metadata: metav1.ObjectMeta{
		Name:            name,
		ResourceVersion: l.Metadata.ResourceVersion,
		Labels:          map[string]string{},
		Annotations:     map[string]string{},
	}}
	maps.Copy(next.Metadata.Labels, l.Metadata.Labels)
	maps.Copy(next.Metadata.Annotations, l.Metadata.Annotations)
	return next
}

// put creates the Lease, or replaces the version that it names.
func (c Client) put(ctx context.Context, l lease) error {
	var err error
	if l.Metadata.ResourceVersion == "" {
		err = c.call(ctx, http.MethodPost, leasesPath, nil, l, nil)
	} else {
		err = c.call(ctx, http.MethodPut, leasesPath+"/"+l.Metadata.Name, nil, l, nil)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return rollout.ErrRace
	case err != nil:
		return fmt.Errorf("writing the Lease kube-system/%s: %w", l.Metadata.Name, err)
	}
	return nil
}
