package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// The states of a k0s controller's Lease.
const (
	held      = `"holderIdentity": "4f9c", "leaseDurationSeconds": 60, "renewTime": "2030-01-01T23:59:50.000000Z"`
	released  = `"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": "2030-01-01T23:59:50.000000Z"`
	abandoned = `"holderIdentity": "4f9c", "leaseDurationSeconds": 60, "renewTime": "2030-01-01T23:58:00.000000Z"`
	forgotten = `"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": "2029-12-30T00:00:00.000000Z"`
)

// controllers is a cluster as controller 10.0.0.1, on the host C1, finds it. An API
// is "/up" or "/down" on the test's server, or "" for none.
type controllers struct {
	// reports and members have each server's API, and presences the state of each host's Lease.
	reports, members, presences map[string]string
}

func (c controllers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var items []string
	switch r.URL.Path {
	case leasesPath:
		for name, api := range c.reports {
			if api != "" {
				api = "https://" + r.Host + api
			}
			items = append(items, fmt.Sprintf(`{"metadata": {"name": "k3spki-server-%s", "annotations": {"k3spki/api": %q, "k3spki/report": "{}"}},
				"spec": {"holderIdentity": %q, "renewTime": "2030-01-01T23:30:00.000000Z"}}`, name, api, name))
		}
	case nodeLeasesPath:
		items = append(items, `{"metadata": {"name": "a-worker"}, "spec": {`+abandoned+`}}`)
		for name, state := range c.presences {
			items = append(items, fmt.Sprintf(`{"metadata": {"name": "k0s-ctrl-%s"}, "spec": {%s}}`, name, state))
		}
	case "/up/readyz":
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	slices.Sort(items)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(items, ","))
}

// describe lists the peers. One that is not healthy comes with the way to remove it.
func (c controllers) describe(t *testing.T) string {
	server := httptest.NewTLSServer(c)
	defer server.Close()
	self := Self{Name: "10.0.0.1", Hostname: "C1", PresencePrefix: "k0s-ctrl-"}
	for name, api := range c.members {
		self.Members = append(self.Members, Member{Name: name, API: server.URL + api, Removal: "leave"})
	}
	client := Client{URL: server.URL, http: server.Client()}
	servers, err := client.ReadServers(t.Context(), self, Nodes{}, time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC))
	if err != nil {
		t.Fatal(err)
	}
	if servers.Present > len(servers.Peers)+1 {
		t.Errorf("%d servers are said to run, beside %d peers", servers.Present, len(servers.Peers))
	}
	var peers []string
	for _, peer := range servers.Peers {
		text := peer.Name
		if peer.Report == nil {
			text += " without sync"
		}
		if peer.UnhealthyReason != "" {
			text += " down: " + strings.ReplaceAll(peer.Removal, "kubectl delete lease -n ", "")
		}
		peers = append(peers, text)
	}
	slices.Sort(peers)
	return strings.Join(peers, "; ")
}

func TestEachControllerIsListedOnce(t *testing.T) {
	type names = map[string]string
	for name, test := range map[string]struct {
		controllers

		want string
	}{
		"a member is stopped": {want: "10.0.0.2 down: leave", controllers: controllers{
			members:   names{"10.0.0.1": "/up", "10.0.0.2": "/down"},
			reports:   names{"10.0.0.2": "/down"},
			presences: names{"c1": held, "c2": released},
		}},
		"a member is back before its Lease, and so is this one": {want: "10.0.0.2", controllers: controllers{
			members:   names{"10.0.0.1": "/up", "10.0.0.2": "/up"},
			reports:   names{"10.0.0.2": "/up"},
			presences: names{"c1": abandoned, "c2": released},
		}},
		"a controller has left etcd": {want: "", controllers: controllers{
			members:   names{"10.0.0.1": "/up"},
			reports:   names{"10.0.0.2": "/down"},
			presences: names{"c1": held, "c2": held},
		}},
		"members do not run sync": {want: "10.0.0.2 without sync; 10.0.0.3 without sync down: leave", controllers: controllers{
			members: names{"10.0.0.1": "/up", "10.0.0.2": "/up", "10.0.0.3": "/down"},
		}},
		"etcd goes by other addresses": {want: "10.0.0.2", controllers: controllers{
			members: names{"10.9.0.1": "/up", "10.9.0.2": "/up"},
			reports: names{"10.0.0.2": "/up"},
		}},
		"etcd cannot be asked, and one of three is stopped": {
			want: "10.0.0.2 down: `kube-system k3spki-server-10.0.0.2` and `kube-node-lease k0s-ctrl-c2`; 10.0.0.3",
			controllers: controllers{
				reports:   names{"10.0.0.2": "/down", "10.0.0.3": "/up"},
				presences: names{"c1": abandoned, "c2": released, "c3": held},
			},
		},
		"etcd cannot be asked, and a peer is back before its Lease": {want: "10.0.0.2", controllers: controllers{
			reports:   names{"10.0.0.2": "/up"},
			presences: names{"c1": held, "c2": abandoned},
		}},
		"on kine, a stopped controller shows by its Lease": {
			want: "C2 down: `kube-system k3spki-server-C2` and `kube-node-lease k0s-ctrl-c2`; C3",
			controllers: controllers{
				reports:   names{"C2": "", "C3": ""},
				presences: names{"c1": held, "c2": released, "c3": held},
			},
		},
		"on kine, with hosts that k0s knows by other names": {want: "c2", controllers: controllers{
			reports:   names{"c2": ""},
			presences: names{"x": held, "y": held},
		}},
		"on kine, others do not run sync": {
			want: "c2 without sync; c3 without sync down: `kube-node-lease k0s-ctrl-c3`",
			controllers: controllers{
				presences: names{"c1": held, "c2": held, "c3": abandoned, "c4": forgotten},
			},
		},
	} {
		if got := test.describe(t); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}
