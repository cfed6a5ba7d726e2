package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const agentVariables = "etc/systemd/system/k3s-agent.service.env"

// tunnel is an HTTP proxy that connects whoever asks to one address.
type tunnel struct {
	url  string
	uses atomic.Int32
}

func newTunnel(t *testing.T, target string) *tunnel {
	proxy := &tunnel{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		proxy.uses.Add(1)
		upstream := pkitest.Must(net.Dial("tcp", target))
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	}))
	t.Cleanup(server.Close)
	proxy.url = strings.Replace(server.URL, "//", "//user:marker@", 1)
	return proxy
}

// No proxy is used for a loopback address. 0.0.0.0 is not one, and still leads to this machine.
func unspecified(port int) string { return fmt.Sprintf("0.0.0.0:%d", port) }

func TestAnAgentJoinsAndFollowsThroughItsProxy(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	proxy := newTunnel(t, p.Listener.Addr().String())
	p.listed = []string{unspecified(closedPort())}
	kubelet := httptest.NewServer(http.NotFoundHandler())
	defer kubelet.Close()
	root := t.TempDir()
	write(t, root, map[string]string{
		agentVariables:                "HTTPS_PROXY=" + proxy.url + "\nK3S_AGENT_HTTP_PROXY_ALLOWED=true\nNO_PROXY=example.com\n",
		"etc/rancher/k3s/config.yaml": fmt.Sprintf("kubelet-arg: [port=%d]", kubelet.Listener.Addr().(*net.TCPAddr).Port),
	})
	s.want(0, "install --role agent --timeout 5s --join https://"+p.listed[0]+" --root "+root)

	write(t, filepath.Join(root, "var/lib/rancher/k3s/agent"), map[string]string{
		"server-ca.crt":      p.serverCA,
		"client-ca.crt":      p.clientCA,
		"client-kubelet.crt": read(p.dir, "tls/client-admin.crt"),
		"client-kubelet.key": read(p.dir, "tls/client-admin.key"),
	})
	s.rotate(identity.KindAgentToken)
	token := s.token(identity.KindAgentToken)
	p.passwords["node"] = token.Current().Reveal()
	s.want(exitFailure, "sync --interval 20ms --restart-command false --root "+root, "restarting k3s-agent failed")
	if read(root, tokenFile) != token.Secure(s.trust().CAHash).Reveal()+"\n" {
		t.Error("it did not take the new token")
	}
}

func TestWhenAnAgentDialsDirectly(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	join := "https://" + unspecified(p.Listener.Addr().(*net.TCPAddr).Port)
	for variables, usesProxy := range map[string]bool{
		"HTTPS_PROXY=URL": false,
		"HTTPS_PROXY=URL\nK3S_AGENT_HTTP_PROXY_ALLOWED=false":                    false,
		"HTTP_PROXY=URL\nK3S_AGENT_HTTP_PROXY_ALLOWED=true":                      false,
		"HTTPS_PROXY=URL\nK3S_AGENT_HTTP_PROXY_ALLOWED=true\nNO_PROXY=0.0.0.0/8": false,
		"https_proxy=URL\nK3S_AGENT_HTTP_PROXY_ALLOWED=1\nno_proxy=0.0.0.0":      false,
		"https_proxy=URL\nK3S_AGENT_HTTP_PROXY_ALLOWED=1":                        true,
	} {
		proxy := newTunnel(t, p.Listener.Addr().String())
		root := t.TempDir()
		write(t, root, map[string]string{agentVariables: strings.Replace(variables, "URL", proxy.url, 1)})
		s.want(0, "install --role agent --timeout 5s --join "+join+" --root "+root)
		if uses := proxy.uses.Load(); (uses > 0) != usesProxy {
			t.Errorf("%q: the proxy was used %d times", variables, uses)
		}
	}
}
