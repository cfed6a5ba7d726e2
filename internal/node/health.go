package node

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/health"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// HealthHandler returns what answers a load balancer for this node. It never calls the store.
func (t Target) HealthHandler(ctx context.Context, options SyncOptions) http.Handler {
	options.withoutStore = true
	open := func() (health.Check, error) {
		check, err := t.healthCheck(ctx, options)
		return t.unlessLeaving(check), err
	}
	return &health.Handler{Node: healthFunc(open), Log: t.Log, Now: time.Now}
}

func (t Target) unlessLeaving(check health.Check) health.Check {
	return func(ctx context.Context) error {
		if isDeparture(t.checkStaying()) {
			return health.UnfitError{Reason: "this node is leaving the cluster"}
		}
		return check(ctx)
	}
}

type healthFunc func() (health.Check, error)

func (f healthFunc) HealthCheck() (health.Check, error) { return f() }

// healthCheck covers both roles of a host that has two. It makes do with what it can
// read of a profile that is damaged or newer, as the service runs all the same.
func (t Target) healthCheck(ctx context.Context, options SyncOptions) (health.Check, error) {
	profile, _ := t.Profile() // sync reports it
	first, err := t.healthCheckOf(ctx, profile, options)
	if err != nil {
		return nil, err
	}
	etcd, _ := state.LoadEtcdProfile(t.Host) // sync reports one that is damaged
	if profile.Role.OfEtcd() || t.Source.Cluster != "" || etcd.Role == "" {
		return first, nil
	}
	options.Restarter.Name = "" // --service names the first
	second, err := t.healthCheckOf(ctx, etcd, options)
	return func(ctx context.Context) error { return errors.Join(first(ctx), second(ctx)) }, err
}

func (t Target) healthCheckOf(ctx context.Context, profile state.Profile, options SyncOptions) (health.Check, error) {
	opened, err := t.open(ctx, profile, options)
	if err != nil {
		return nil, err
	}
	checkable, ok := opened.(health.Node)
	if !ok {
		return nil, health.UnfitError{Reason: "this distribution has no health check"}
	}
	return checkable.HealthCheck()
}
