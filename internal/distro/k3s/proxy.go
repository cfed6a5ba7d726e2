package k3s

import (
	"cmp"
	"net/url"
	"strconv"

	"golang.org/x/net/http/httpproxy"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Proxy returns the proxy through which this agent reaches its servers, or nil.
// server is the address that it joins.
//
// An agent uses a proxy only if a variable of its own allows that. It then decides
// once, by server and NO_PROXY, and reaches every other server in the same way.
// See SetHTTPProxy in k3s-io/k3s, pkg/agent/loadbalancer/httpproxy.go.
func (c Config) Proxy(server string) *url.URL {
	variable := func(name string) string { return c.Command.Variable(name).Value }
	isAllowed, _ := strconv.ParseBool(variable(c.variable("AGENT_HTTP_PROXY_ALLOWED")))
	address, err := url.Parse(server)
	if !isAllowed || err != nil || c.Command.Role != identity.RoleAgent {
		return nil
	}
	settings := httpproxy.Config{
		HTTPSProxy: cmp.Or(variable("HTTPS_PROXY"), variable("https_proxy")),
		NoProxy:    cmp.Or(variable("NO_PROXY"), variable("no_proxy")),
	}
	proxy, err := settings.ProxyFunc()(address)
	if err != nil {
		return nil
	}
	return proxy
}
