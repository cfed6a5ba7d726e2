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

// Terminated returns those of the instances that EC2 says are terminated. It passes over
// one that EC2 does not list, which may be new, long gone, or in another account or region.
func (i *Instance) Terminated(ctx context.Context, ids []string) ([]string, error) {
	var terminated []string
	for batch := range slices.Chunk(ids, idsPerCall) {
		// With InstanceId in place of a filter, one unknown id would fail the whole call.
		parameters := url.Values{"Filter.1.Name": {"instance-id"}}
		for n, id := range batch {
			parameters.Set(fmt.Sprintf("Filter.1.Value.%d", n+1), id)
		}
		var answer struct {
			Instances []struct {
				ID    string `xml:"instanceId"`
				State string `xml:"instanceState>name"`
			} `xml:"reservationSet>item>instancesSet>item"`
		}
		if err := i.call(ctx, compute, "DescribeInstances", parameters, &answer); err != nil {
			return nil, err
		}
		for _, instance := range answer.Instances {
			if instance.State == "terminated" {
				terminated = append(terminated, instance.ID)
			}
		}
	}
	return terminated, nil
}

// ContinueTermination tells the instance's group that it need not wait any longer.
func (i *Instance) ContinueTermination(ctx context.Context) error {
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
	return i.call(ctx, autoscaling, "CompleteLifecycleAction", url.Values{
		"AutoScalingGroupName":  {answer.Group},
		"LifecycleHookName":     {hookName},
		"InstanceId":            {id},
		"LifecycleActionResult": {"CONTINUE"},
	}, &struct{}{})
}
