package distro

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
)

// UseProxy sends a transport's requests through proxy, unless that is nil.
// Those to loopback stay direct, as a node's own balancer listens there.
func UseProxy(transport *http.Transport, proxy *url.URL) {
	if proxy == nil {
		return
	}
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		host := request.URL.Hostname()
		if host == "localhost" || net.ParseIP(host).IsLoopback() {
			return nil, nil
		}
		return proxy, nil
	}
	if proxy.Scheme != "https" {
		return
	}
	// The transport would verify the proxy with the cluster's CA, and show it the node's certificate.
	proxyAddress := net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443"))
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := tls.Dialer{Config: transport.TLSClientConfig}
		if address == proxyAddress {
			dialer.Config = nil
		}
		return dialer.DialContext(ctx, network, address)
	}
}
