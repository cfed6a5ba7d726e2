package launch

import (
	"errors"
	"math"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// This file has the settings of a node behind a load balancer and in an autoscaling group.

var errNeedsVersion2 = errors.New("version 1 of the user data cannot turn this on; set user_data_version = 2")

func (n Node) checkHealthPort() error {
	switch {
	case n.HealthPort == 0:
		return nil
	case n.HealthPort < 0 || n.HealthPort > math.MaxUint16:
		return errors.New("it must be from 1 to 65535")
	case n.Role != identity.RoleServer:
		return errors.New("only servers answer a load balancer's health check; leave this out")
	case n.version() == 1:
		return errNeedsVersion2
	}
	return nil
}

func (n Node) checkAutoscaling() error {
	switch {
	case !n.Autoscaling:
		return nil
	case n.spec().Launch.NodeNameFile == "":
		return errors.New("only the nodes of k3s and RKE2 leave by themselves; leave this out")
	case n.version() == 1:
		return errNeedsVersion2
	}
	return nil
}

// autoscalingStatements lets a node find its group and tell it that it is leaving or
// has left, and a server ask which instances have ended. Neither Describe call can be
// limited to a resource: see each service's page in AWS's Service Authorization Reference.
func (n Node) autoscalingStatements() []statement {
	if !n.Autoscaling {
		return nil
	}
	describe := allow("K3spkiDescribeInstances", []string{"*"}, "autoscaling:DescribeAutoScalingInstances")
	groups := []string{n.group("agent"), n.group("agent-*")}
	if n.Role == identity.RoleServer {
		describe.Action = append(describe.Action, "ec2:DescribeInstances")
		groups = []string{n.group("server")}
	}
	if n.Region != "" {
		describe.Condition = map[string]map[string][]string{"StringEquals": {"aws:RequestedRegion": {n.Region}}}
	}
	leave := allow("K3spkiLeave", groups, "autoscaling:CompleteLifecycleAction", "autoscaling:RecordLifecycleActionHeartbeat")
	return []statement{describe, leave}
}

// group leaves the account open. AccountID is the store's, and a role's calls
// reach only the groups of its own account.
func (n Node) group(suffix string) string {
	n.AccountID = ""
	return n.arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/"+n.Cluster+"-"+suffix)
}
