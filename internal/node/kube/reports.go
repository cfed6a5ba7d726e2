package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
)

const (
	serverLeasePrefix = "k3spki-server-"
	serverLabel       = "k3spki/server"

	reportAnnotation     = "k3spki/report"
	apiAnnotation        = "k3spki/api"
	supervisorAnnotation = "k3spki/supervisor"
	ignoreAnnotation     = "k3spki/ignore"

	// heartbeat is how often a server writes a report that has not changed.
	heartbeat = time.Hour
)

// decodeReport gives nil for a report that is absent, damaged or of a newer
// format. Only the last is an error.
func decodeReport(annotations map[string]string) (*rollout.Report, error) {
	var report rollout.Report
	err := versioned.Decode(annotations[reportAnnotation], &report)
	switch {
	case err == nil:
		return &report, nil
	case errors.Is(err, versioned.ErrNewer):
		return nil, err
	}
	return nil, nil
}

// PublishServer publishes the report of the server that read servers, if it has changed.
func (c Client) PublishServer(ctx context.Context, servers Servers, report rollout.Report, now time.Time) error {
	self := servers.self
	old := servers.ownLease
	text, err := versioned.Encode(report, old.Metadata.Annotations[reportAnnotation])
	if errors.Is(err, versioned.ErrNewer) {
		// This server was downgraded, so what the later release said of it no longer holds.
		text, err = versioned.Encode(report, "")
	}
	if err != nil {
		return err
	}
	next := old.successor(serverLeaseName(self.Name))
	next.Metadata.Labels[serverLabel] = "true"
	next.Metadata.Annotations[reportAnnotation] = string(text)
	next.Metadata.Annotations[apiAnnotation] = self.API
	next.Metadata.Annotations[supervisorAnnotation] = self.Supervisor
	if servers.Registered {
		// Kubernetes then deletes the Lease with the Node.
		next.Metadata.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: self.Name, UID: servers.ownUID}}
	}
	sameContent := maps.Equal(next.Metadata.Annotations, old.Metadata.Annotations)
	sameOwner := slices.Equal(next.Metadata.OwnerReferences, old.Metadata.OwnerReferences)
	if sameContent && sameOwner && now.Sub(old.Spec.Renewed.Time) < heartbeat {
		return nil
	}
	next.Spec.Holder = self.Name
	next.Spec.Renewed = metav1.NewMicroTime(now)
	return c.put(ctx, next)
}

func serverLeaseName(server string) string {
	if faults := validation.IsDNS1123Subdomain(serverLeasePrefix + server); len(faults) > 0 {
		return serverLeasePrefix + steps.Digest(server)
	}
	return serverLeasePrefix + server
}

// PublishAgent puts a report on the agent's own Node.
func (c Client) PublishAgent(ctx context.Context, name string, report rollout.Report) error {
	text, err := versioned.Encode(report, "")
	if err != nil {
		return err
	}
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]string{reportAnnotation: string(text)}}}
	if err := c.call(ctx, http.MethodPatch, nodesPath+"/"+name, nil, patch, nil); err != nil {
		return fmt.Errorf("annotating the Node %s: %w", name, err)
	}
	return nil
}
