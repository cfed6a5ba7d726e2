package k3snode

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// agentAnswers is what one server tells an agent.
type agentAnswers struct {
	// password is the agent password that it accepts.
	password           pki.Secret
	serverCA, clientCA string
	// servers has the supervisors' URLs of all servers that are up.
	servers []string
}

func (a agentAnswers) agreesWith(other agentAnswers) bool {
	return a.password.Equal(other.password) && a.serverCA == other.serverCA && a.clientCA == other.clientCA
}

// queryAsAgent tries the candidate passwords in order. It keeps to one
// connection, so that one server answers even behind a balancer. joined is the
// address that the agent joins, which decides whether a proxy is used.
func queryAsAgent(ctx context.Context, config k3s.Config, joined, url string, roots *x509.CertPool, passwords []pki.Secret) (agentAnswers, error) {
	client := supervisor.New(config.Program(), url, roots).Via(config.Proxy(cmp.Or(joined, url)))
	defer client.Close()
	serverCA, err := client.ServerCA(ctx)
	if err != nil {
		return agentAnswers{}, err
	}
	password, err := client.Accepted(ctx, supervisor.Agent, passwords)
	if err != nil {
		return agentAnswers{}, err
	}
	clientCA, err := client.ClientCA(ctx, password)
	if err != nil {
		return agentAnswers{}, err
	}
	apis, err := client.APIServers(ctx, password)
	if err != nil {
		return agentAnswers{}, err
	}
	answers := agentAnswers{password: password, serverCA: serverCA, clientCA: clientCA}
	for _, api := range apis {
		answers.servers = append(answers.servers, "https://"+config.SupervisorOf(api))
	}
	return answers, nil
}

var errNoServer = errors.New("no server is configured")

// serverURLs returns the URLs through which the agent reaches the servers. The
// one that it joined through may be long gone, so its balancer's list counts too. See
// LoadBalancer in k3s-io/k3s, pkg/agent/loadbalancer/loadbalancer.go.
func (m *Machine) serverURLs() []string {
	var urls []string
	if url, err := distro.ParseServerURL(m.config.Get("server")); err == nil {
		urls = append(urls, url)
	}
	var balancer struct{ ServerAddresses []string }
	text, _ := m.host.Read(m.config.Agent("etc/" + m.config.Program() + "-agent-load-balancer.json"))
	_ = json.Unmarshal([]byte(text), &balancer) // it is only a hint
	for _, address := range balancer.ServerAddresses {
		urls = append(urls, "https://"+address)
	}
	return urls
}

// queryFirstServer returns the answers of the first server that gives any. A
// refusal of every password is an answer too.
func (m *Machine) queryFirstServer(ctx context.Context, credentials agentCredentials) (agentAnswers, error) {
	lastErr := errNoServer
	for _, url := range m.serverURLs() {
		answers, err := credentials.query(ctx, m.config, url)
		if err == nil || errors.Is(err, supervisor.ErrRefused) {
			return answers, err
		}
		lastErr = err
	}
	return agentAnswers{}, lastErr
}
