package ec2

import (
	"context"
	"fmt"
	"net/url"
	"slices"
)

// hookName is that of each group's termination lifecycle hook.
const hookName = "leave-cluster"

// idsPerCall is within EC2's limit of 200 values in a request's filters.
const idsPerCall = 100

// State is EC2's name for an instance's state, such as "stopped".
type State string

// Terminated is the only state that an instance never leaves.
const Terminated State = "terminated"

// States returns the instances' states by their ids. It lacks an instance that EC2
// does not list, which may be new, long gone, or in another account or region.
func (i *Instance) States(ctx context.Context, ids []string) (map[string]State, error) {
	states := map[string]State{}
	for batch := range slices.Chunk(ids, idsPerCall) {
		// With InstanceId in place of a filter, one unknown id would fail the whole call.
		parameters := url.Values{"Filter.1.Name": {"instance-id"}}
		for n, id := range batch {
			parameters.Set(fmt.Sprintf("Filter.1.Value.%d", n+1), id)
		}
		var answer struct {
			Instances []struct {
				ID    string `xml:"instanceId"`
				State State  `xml:"instanceState>name"`
			} `xml:"reservationSet>item>instancesSet>item"`
		}
		if err := i.call(ctx, compute, "DescribeInstances", parameters, &answer); err != nil {
			return nil, err
		}
		for _, instance := range answer.Instances {
			states[instance.ID] = instance.State
		}
	}
	return states, nil
}

// ContinueTermination tells the instance's group that it need not wait any longer.
func (i *Instance) ContinueTermination(ctx context.Context) error {
	return i.callAboutHook(ctx, "CompleteLifecycleAction", url.Values{"LifecycleActionResult": {"CONTINUE"}})
}

// PostponeTermination starts the hook's timeout anew.
func (i *Instance) PostponeTermination(ctx context.Context) error {
	return i.callAboutHook(ctx, "RecordLifecycleActionHeartbeat", url.Values{})
}

// callAboutHook adds the parameters that name the instance's lifecycle action.
func (i *Instance) callAboutHook(ctx context.Context, action string, parameters url.Values) error {
	id, err := i.ID(ctx)
	if err != nil {
		return err
	}
	var answer struct {
		Group string `xml:"DescribeAutoScalingInstancesResult>AutoScalingInstances>member>AutoScalingGroupName"`
	}
	if err := i.call(ctx, autoscaling, "DescribeAutoScalingInstances", url.Values{"InstanceIds.member.1": {id}}, &answer); err != nil {
		return err
	}
	if answer.Group == "" {
		return fmt.Errorf("%s is in no autoscaling group", id)
	}
	parameters.Set("AutoScalingGroupName", answer.Group)
	parameters.Set("LifecycleHookName", hookName)
	parameters.Set("InstanceId", id)
	return i.call(ctx, autoscaling, action, parameters, &struct{}{})
}
