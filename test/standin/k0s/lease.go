package main

import (
	"context"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const (
	leasePrefix  = "k0s-ctrl-"
	leaseSeconds = 60

	// The stand-in elects its leader through heartbeats of its own.
	heartbeatPrefix = "standin-heartbeat-"
	leaderGrace     = 15 * time.Second
)

// leads sends a heartbeat and reports whether the controller is the leader.
func (c *controller) leads(ctx context.Context) (bool, error) {
	own := heartbeatPrefix + c.name
	if err := c.api.RenewLease(ctx, own, leaseSeconds); err != nil {
		return false, err
	}
	leases, err := c.api.Leases(ctx)
	if err != nil {
		return false, err
	}
	for _, lease := range leases {
		name := lease.Metadata.Name
		alive := time.Since(lease.Spec.RenewTime) < leaderGrace
		if strings.HasPrefix(name, heartbeatPrefix) && name < own && alive {
			return false, nil
		}
	}
	return true, nil
}

// holdLease takes or renews the controller's Lease. After an unclean stop, it
// has to wait until the earlier start's hold has run out.
// See Start in k0sproject/k0s, pkg/component/controller/controllersleasecounter.go.
func (c *controller) holdLease(ctx context.Context) error {
	return c.writeLease(ctx, c.invocation, leaseSeconds)
}

// releaseLease leaves the Lease in place, with no holder.
// See ReleaseOnCancel in k0sproject/k0s, pkg/leaderelection/client.go.
func (c *controller) releaseLease(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := c.writeLease(ctx, "", 1); err != nil {
		log.Printf("Releasing the controller lease: %v", err)
	}
}

// writeLease does nothing while another start holds the Lease.
func (c *controller) writeLease(ctx context.Context, holder string, seconds int) error {
	name := leasePrefix + strings.ToLower(c.name)
	next := kube.Object{
		"metadata": kube.Object{"name": name},
		"spec": kube.Object{
			"holderIdentity":       holder,
			"leaseDurationSeconds": seconds,
			"renewTime":            time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		},
	}
	var current struct {
		Spec struct {
			HolderIdentity string
			RenewTime      time.Time
		}
	}
	err := c.api.Get(ctx, kube.NodeLeasesPath+"/"+name, &current)
	if kube.Code(err) == http.StatusNotFound {
		return c.api.Create(ctx, kube.NodeLeasesPath, next)
	}
	if err != nil {
		return err
	}
	heldByAnother := current.Spec.HolderIdentity != "" && current.Spec.HolderIdentity != c.invocation
	if heldByAnother && time.Since(current.Spec.RenewTime) < leaseSeconds*time.Second {
		return nil
	}
	return c.api.Do(ctx, http.MethodPatch, kube.NodeLeasesPath+"/"+name, next, nil)
}
