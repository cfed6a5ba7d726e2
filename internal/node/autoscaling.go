package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/ec2"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/ended"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leave"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// This file is what sync --watch does on a node that was installed with --autoscaling.

const (
	// lifecyclePoll is the time between two readings of instance metadata.
	lifecyclePoll = 5 * time.Second
	// heartbeatEvery lets a few heartbeats fail within a hook's 300 seconds.
	heartbeatEvery = time.Minute
	// sweepEvery is how often a server asks EC2 while a Node is down. EC2 lists a
	// terminated instance for about an hour.
	sweepEvery = time.Minute
)

// sweeper returns nil unless the node is to delete the Nodes of terminated instances.
func (t Target) sweeper(profile state.Profile, options SyncOptions) *ended.Sweeper {
	if !options.watched || !profile.Autoscaling || profile.Role != identity.RoleServer {
		return nil
	}
	return &ended.Sweeper{States: new(ec2.Instance).States, Every: min(options.Interval, sweepEvery), Log: t.Log}
}

// LeaveWhenEnded waits until the node's autoscaling group begins to end it, leaves,
// and lets the group go on. It keeps trying for as long as the machine lasts.
func (t Target) LeaveWhenEnded(ctx context.Context, options SyncOptions, leaving leave.Options) {
	var instance ec2.Instance
	leaving.Doomed = true
	isEnding := func() (bool, error) {
		// Install may record this after sync has started.
		if profile, _ := t.Profile(); !profile.Autoscaling {
			return false, nil
		}
		return instance.IsEnding(ctx)
	}
	leaveNow := func() (bool, error) {
		_, err := t.Leave(ctx, options, leaving)
		return err == nil, err
	}
	continueTermination := func() (bool, error) {
		err := instance.ContinueTermination(ctx)
		return err == nil, err
	}
	pause := min(options.Interval, lifecyclePoll)
	if !t.repeat(ctx, pause, "this node would not notice that its group ends it", isEnding) {
		return
	}
	t.Log.Info("the autoscaling group is ending this instance, so it leaves the cluster")
	holding, release := context.WithTimeout(ctx, leaving.Timeout)
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { t.holdTermination(holding, min(options.Interval, heartbeatEvery)) })
	left := t.repeat(ctx, pause, "this node has not left, and its group ends it when the lifecycle hook times out", leaveNow)
	release()
	heartbeats.Wait()
	if !left {
		return
	}
	t.Log.Info("this node has left the cluster")
	if t.repeat(ctx, pause, "the group waits until its lifecycle hook times out", continueTermination) {
		t.Log.Info("completed the lifecycle action")
	}
}

// holdTermination keeps the lifecycle hook from timing out while the node drains, or waits
// for its turn or for a quorum. A node that has refused to leave, as the last server does
// when its group is deleted, has nothing to wait for and sends no heartbeat.
func (t Target) holdTermination(ctx context.Context, every time.Duration) {
	var instance ec2.Instance
	t.repeat(ctx, every, "the group may end this node before it has left", func() (bool, error) {
		if !errors.Is(t.checkStaying(), state.ErrLeaving) {
			return false, nil
		}
		return false, instance.PostponeTermination(ctx)
	})
}

// repeat calls try until it is done, or else returns false when ctx ends. It logs each failure that differs from the last.
func (t Target) repeat(ctx context.Context, pause time.Duration, warning string, try func() (done bool, err error)) bool {
	var last string
	for {
		done, err := try()
		switch {
		case done || ctx.Err() != nil:
			return done
		case err == nil:
			last = ""
		case err.Error() != last:
			last = err.Error()
			t.Log.Warn(warning, "reason", err)
		}
		loop.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return false
		}
	}
}
