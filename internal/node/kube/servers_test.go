package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestServersWithoutANode(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		// annotations are those of server b's Lease, if it has one. URL is the test server's.
		annotations string
		endpoints   []string
		want        string
	}{
		"ready":                      {annotations: `"k3spki/api": "URL"`, want: "b: ;"},
		"not ready":                  {annotations: `"k3spki/api": "URL/down"`, want: "b: URL/down is not ready;"},
		"no address":                 {annotations: `"k3spki/api": ""`, want: "b: it has no Node, and has published no address; set its node-ip;"},
		"etcd only":                  {annotations: `"k3spki/supervisor": "URL"`, want: "b: ;"},
		"etcd only, down":            {annotations: `"k3spki/supervisor": "URL/down"`, want: "b: URL/down does not answer;"},
		"never ran sync":             {endpoints: []string{"127.0.0.2", "127.0.0.20"}, want: "127.0.0.20: ;"},
		"other addresses advertised": {annotations: `"k3spki/api": "URL"`, endpoints: []string{"127.0.0.8", "127.0.0.9"}, want: "b: ;"},
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch path := r.URL.Path; {
			case path == nodesPath:
				fmt.Fprintf(w, `{"items": [{"metadata": {"name": "a", "uid": "1", "labels": {%q: "true"}},
					"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.2"}]}}]}`, controlPlaneLabel)
			case path == leasesPath && c.annotations != "":
				fmt.Fprintf(w, `{"items": [{"metadata": {"annotations": {%s}}, "spec": {"holderIdentity": "b", "renewTime": "2030-01-01T00:00:00.000000Z"}}]}`,
					strings.ReplaceAll(c.annotations, "URL", "https://"+r.Host))
			case path == endpointsPath && c.endpoints != nil:
				fmt.Fprintf(w, `{"endpoints": [{"addresses": ["%s"]}]}`, strings.Join(c.endpoints, `"]}, {"addresses": ["`))
			case path == leasesPath, path == "/readyz", path == "/ping":
				fmt.Fprint(w, "{}")
			default:
				w.WriteHeader(http.StatusNotFound)
			}
		}))
		client := Client{server.URL, server.Client()}
		nodes, err := new(NodeCache).Read(t.Context(), client, nil)
		if err != nil {
			t.Fatal(err)
		}
		servers, err := client.ReadServers(t.Context(), Self{Name: "a", Port: "6443", Nodes: true}, nodes, now)
		server.Close()
		var got strings.Builder
		for _, peer := range servers.Peers {
			fmt.Fprintf(&got, "%s: %s;", peer.Name, strings.ReplaceAll(peer.UnhealthyReason, server.URL, "URL"))
		}
		if got.String() != c.want || err != nil {
			t.Errorf("%s: got %q, want %q: %v", name, got.String(), c.want, err)
		}
	}
}
