package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

// A cloud is EC2 and Auto Scaling on moto, as a person at the console uses them.
type cloud struct {
	*moto.Proxy

	t *testing.T
}

// do makes a call of AWS's query protocol. parameters alternates names and values.
func (c cloud) do(service, action string, parameters ...string) string {
	c.t.Helper()
	form := url.Values{"Action": {action}, "Version": {map[string]string{"ec2": "2016-11-15", "autoscaling": "2011-01-01"}[service]}}
	for pair := range slices.Chunk(parameters, 2) {
		form.Set(pair[0], pair[1])
	}
	request := pkitest.Must(http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.URL, strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=console/20200101/"+moto.Region+"/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	answer := string(pkitest.Must(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		c.t.Fatalf("%s: %s", action, answer)
	}
	return answer
}

var instanceID = regexp.MustCompile(`\bi-[0-9a-f]{17}\b`)

// group makes an autoscaling group, and returns its instances.
func (c cloud) group(name, size string) []string {
	c.t.Helper()
	c.do("autoscaling", "CreateLaunchConfiguration", "LaunchConfigurationName", name, "ImageId", "ami-12c6146b", "InstanceType", "t3.small")
	c.do("autoscaling", "CreateAutoScalingGroup", "AutoScalingGroupName", name, "LaunchConfigurationName", name,
		"MinSize", size, "MaxSize", size, "AvailabilityZones.member.1", moto.Region+"a")
	return instanceID.FindAllString(c.do("autoscaling", "DescribeAutoScalingGroups", "AutoScalingGroupNames.member.1", name), -1)
}

// An instance has a stand-in for its metadata service, which insists on a session's token.
type instance struct {
	id       string
	metadata string
	ending   atomic.Bool
}

func (c cloud) instance(id string) *instance {
	i := &instance{id: id}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, known := map[string]string{
			"/latest/meta-data/instance-id":                        id,
			"/latest/meta-data/placement/region":                   moto.Region,
			"/latest/meta-data/autoscaling/target-lifecycle-state": map[bool]string{false: "InService", true: "Terminated"}[i.ending.Load()],
		}[r.URL.Path]
		switch {
		case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			_, _ = io.WriteString(w, "session")
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case !known:
			http.NotFound(w, r)
		default:
			_, _ = io.WriteString(w, answer)
		}
	}))
	c.t.Cleanup(server.Close)
	i.metadata = server.URL
	return i
}

// env returns the variables of a program on the instance, whose access key is its role's name.
func (c cloud) env(i *instance, role string) []string {
	return append(c.EnvAs(role), "AWS_EC2_METADATA_DISABLED=false", "AWS_EC2_METADATA_SERVICE_ENDPOINT="+i.metadata)
}

// checkPolicy holds a role's calls against its policy, but for the store's part: none
// may be denied, no action may go unused, and the other groups must be out of reach.
func (c cloud) checkPolicy(role, text string, otherGroups ...string) {
	c.t.Helper()
	var policy struct {
		Statement []struct {
			Action, Resource []string
			Condition        map[string]map[string][]string
		}
	}
	pkitest.Must(0, json.Unmarshal([]byte(text), &policy))
	allows := func(action, region, group string) bool {
		resource := "*"
		if group != "" {
			resource = "arn:aws:autoscaling:" + region + ":" + c.Account + ":autoScalingGroup:6f9c2a1e:autoScalingGroupName/" + group
		}
		for _, s := range policy.Statement {
			covers := slices.ContainsFunc(s.Resource, func(pattern string) bool { return pkitest.Must(path.Match(pattern, resource)) })
			inRegion := s.Condition == nil || slices.Contains(s.Condition["StringEquals"]["aws:RequestedRegion"], region)
			if slices.Contains(s.Action, action) && covers && inRegion {
				return true
			}
		}
		return false
	}
	used := map[string]bool{}
	for _, call := range c.Calls() {
		if call.AccessKey != role {
			continue
		}
		action := call.Service + ":" + call.Action
		group, _ := call.Params["AutoScalingGroupName"].(string)
		used[action] = true
		if !allows(action, call.Region, group) || allows(action, "eu-west-1", group) {
			c.t.Errorf("the %s's policy does not allow %s on %q in just its own region", role, action, group)
		}
	}
	for _, s := range policy.Statement {
		for _, action := range s.Action {
			if !used[action] && !strings.HasPrefix(action, "secretsmanager:") {
				c.t.Errorf("the %s never needs %s", role, action)
			}
		}
	}
	for _, group := range otherGroups {
		if allows("autoscaling:CompleteLifecycleAction", moto.Region, group) {
			c.t.Errorf("the %s may complete the actions of %s", role, group)
		}
	}
}
