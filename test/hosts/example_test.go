package hosts_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// applyLaunchTemplates applies examples/ha-cluster as far as its launch templates, which need the identity.
func applyLaunchTemplates(t *testing.T, aws *moto.Proxy) *tf.Workspace {
	t.Helper()
	// S3 Control puts the account before the endpoint's host, which only a proxy can take.
	w := tf.New(t, tf.Tofu, append(aws.Env(), "HTTP_PROXY="+aws.URL)...)
	top := w.Dir
	for _, dir := range []string{"modules", "examples/ha-cluster"} {
		w.Dir = filepath.Join(top, dir)
		w.Copy(dir)
	}
	w.WriteFile("terraform.tfvars", fmt.Sprintf("region = %q\nami_id = %q\nsubnet_ids = [%q]\n",
		moto.Region, aws.EC2("Action=DescribeImages", "ami")[0], aws.EC2("Action=DescribeSubnets", "subnet")[0]))
	w.Init()
	w.Apply("-target=module.cluster.aws_launch_template.node")
	return w
}

// serveInstanceID is a stand-in for one instance's metadata service, on a port of
// the test's own network. It returns the settings that point a guest at it.
func serveInstanceID(t *testing.T, network *guest.Network, port int, id string) string {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		_, _ = io.WriteString(w, "token")
	})
	for path, value := range map[string]string{"instance-id": id, "placement/region": moto.Region, "autoscaling/target-lifecycle-state": "InService"} {
		mux.HandleFunc("GET /latest/meta-data/"+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, value) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	address, _ := network.Balance(port, func() []string { return []string{server.Listener.Addr().String()} })
	return "AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + address + "\nAWS_EC2_METADATA_DISABLED=false\n"
}

func answers200(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return nil
}

func TestTheExamplesUserDataMakesACluster(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	w := applyLaunchTemplates(t, aws)
	state := w.State()
	api, err := url.Parse(w.Outputs().String("api_url"))
	must(t, err)

	network := guest.NewNetwork(t)
	network.ServeAWS(aws.URL)
	const serverID, agentID = "i-0000000000000000a", "i-0000000000000000b"
	launch := func(role, id string, metadataPort int) *guest.Guest {
		userData, err := base64.StdEncoding.DecodeString(state[`module.cluster.aws_launch_template.node["`+role+`"]`].String("user_data"))
		must(t, err)
		g := network.Add(role, guest.Systemd)
		g.InstallK3s(role, guest.StandIn)
		g.InstallPackage(guest.Current(t).Deb)
		g.Write(settingsFile, briskSettings+serveInstanceID(t, network, metadataPort, id))
		g.Write("/etc/hosts", g.Read("/etc/hosts")+network.IP()+" "+api.Hostname()+"\n")
		g.SetUserData(string(userData))
		return g
	}
	server := launch("server", serverID, 8001)
	agent := launch("agent", agentID, 8002)
	network.Balance(6443, func() []string { return []string{net.JoinHostPort(server.IP, "6443")} })
	server.Boot()
	agent.Boot()

	t.Log("the server founds the cluster, and passes the target group's health check")
	must(t, server.AwaitCloudInit())
	server.Await("k3spki founder 2>&1 | grep 'was founded by'")
	if server.Read(k3sServerCA) != state["module.cluster.module.identity.k3spki_cluster_ca.this"].String("files", "server-ca.crt") {
		t.Error("the server does not have the stored CA")
	}
	checks, _ := state["module.cluster.aws_lb_target_group.api"].Get("health_check").([]any)
	check, _ := checks[0].(map[string]any)
	health := strings.ToLower(fmt.Sprintf("%s://%s:%s%s", check["protocol"], server.IP, check["port"], check["path"]))
	rig.Eventually(t, health, func() error { return answers200(t.Context(), health) })

	t.Log("the agent joins through the balancer's name, and both are named after their instances")
	must(t, agent.AwaitCloudInit())
	client, err := admin(server)
	must(t, err)
	rig.Eventually(t, "both Nodes", func() error {
		nodes, err := client.Nodes(t.Context())
		if err != nil {
			return err
		}
		var ready []string
		for _, node := range nodes {
			if node.Ready() {
				ready = append(ready, node.Metadata.Name)
			}
		}
		return contains(strings.Join(ready, " "), serverID+" "+agentID)
	})

	t.Log("the server reports")
	server.Await("k3spki report | grep -E '^agents +1 '")
	tf.Says(t, server.Await("k3spki report"), "as "+serverID+" reported", "settled")
}
