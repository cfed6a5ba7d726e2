package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/config"
)

// A balancer is the agent's own load balancer on 127.0.0.1. It remembers the
// servers across restarts, so the one in the join URL may go away.
type balancer struct {
	node                  *config.Node
	supervisorURL, apiURL string
	join                  *url.URL

	mu    sync.Mutex
	state struct {
		ServerURL       string
		ServerAddresses []string
	}
	apiPort string
}

func newBalancer(node *config.Node) (*balancer, error) {
	join, err := url.Parse(node.JoinURL)
	if err != nil || join.Scheme != "https" {
		return nil, fmt.Errorf("only https:// URLs are supported, invalid scheme: %s", node.JoinURL)
	}
	b := &balancer{node: node, join: join, apiPort: "6443"}
	if data, err := os.ReadFile(b.file()); err != nil || json.Unmarshal(data, &b.state) != nil || b.state.ServerURL != node.JoinURL {
		b.state.ServerURL, b.state.ServerAddresses = node.JoinURL, nil
	}
	if b.apiURL, err = b.listen(node.BalancerPort, node.IsRKE2()); err != nil {
		return nil, err
	}
	if b.supervisorURL = b.apiURL; node.IsRKE2() {
		b.supervisorURL, err = b.listen(0, false)
	}
	return b, err
}

func (b *balancer) file() string {
	return b.node.AgentPath("etc/" + b.node.Name + "-agent-load-balancer.json")
}

// listen balances a port over the supervisors, or over their API ports.
func (b *balancer) listen(port int, api bool) (string, error) {
	l, err := net.Listen("tcp", rig.Loopback(port))
	if err != nil {
		return "", err
	}
	go rig.Balance(l, func() []string {
		b.mu.Lock()
		defer b.mu.Unlock()
		addresses := append(slices.Clone(b.state.ServerAddresses), b.join.Host)
		if api {
			return withPort(addresses, b.apiPort)
		}
		return addresses
	})
	return "https://" + l.Addr().String(), nil
}

func withPort(addresses []string, port string) []string {
	for i, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		addresses[i] = net.JoinHostPort(host, port)
	}
	return addresses
}

func (b *balancer) refresh(ctx context.Context, supervisor kube.Client) error {
	var settings ServerConfig
	var addresses []string
	if err := supervisor.Get(ctx, b.node.Route("config"), &settings); err != nil {
		return err
	}
	if err := supervisor.Get(ctx, b.node.Route("apiservers"), &addresses); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.apiPort = strconv.Itoa(settings.HTTPSPort)
	b.state.ServerAddresses = withPort(addresses, strconv.Itoa(settings.SupervisorPort))
	data, err := json.Marshal(b.state)
	if err != nil {
		return err
	}
	return kube.WriteFile(b.file(), data, 0o600)
}
