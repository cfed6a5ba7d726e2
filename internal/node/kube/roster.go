package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/material"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

const (
	nodesPath      = "/api/v1/nodes"
	nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

	// A kubelet may not put these labels on its own Node.
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"

	serverLabel       = "k3spki/server"
	reportAnnotation  = "k3spki/report"
	addressAnnotation = "k3spki/api"
	pingAnnotation    = "k3spki/supervisor"
	ignoreAnnotation  = "k3spki/ignore"

	// A server that has no Node to delete is forgotten after a day's silence.
	heartbeat = time.Hour
	oblivion  = 24 * time.Hour
)

type node struct {
	Metadata struct {
		Name                string
		UID                 types.UID
		Labels, Annotations map[string]string
	}
	Status struct {
		Conditions []struct{ Type, Status string }
		Addresses  []struct{ Type, Address string }
		NodeInfo   struct{ KubeletVersion string }
	}
}

func (n node) ready() bool {
	return slices.Contains(n.Status.Conditions, struct{ Type, Status string }{"Ready", "True"})
}

// api returns the URL of the API server at the Node's address, or "".
func (n node) api(port string) string {
	for _, address := range n.Status.Addresses {
		if address.Type == "InternalIP" {
			return "https://" + net.JoinHostPort(address.Address, port)
		}
	}
	return ""
}

func decodeReport(annotations map[string]string) *rollout.Report {
	var report rollout.Report
	if json.Unmarshal([]byte(annotations[reportAnnotation]), &report) != nil {
		return nil
	}
	return &report
}

// Seat is how a server appears in its cluster.
type Seat struct {
	Name string
	// API is the URL at which the others can ask after it. It may be empty for a
	// server that has a Node, whose address then serves, with Port.
	API, Port string
	// Supervisor takes the place of API for a server with neither that nor a Node.
	Supervisor string
	// Nodes is set if the distribution's servers are known by their Nodes.
	Nodes bool
	// Presence starts the names of Leases that the distribution's servers hold
	// in kube-node-lease while they run.
	Presence string
}

// Roster is a cluster's servers, as one of them sees them.
type Roster struct {
	Peers []rollout.Peer
	// URLs has the peers' API servers.
	URLs []string
	// Registered is set if this server has a Node, and Version is its kubelet's.
	Registered bool
	Version    string
	// Present is the number of servers that hold one of the Seat's Presence Leases.
	Present int

	seat Seat
	uid  types.UID
	own  lease
}

// ReadRoster finds the servers, whether or not they run k3spki, and asks each
// whether it is ready: a Node's condition lags by most of a minute.
func (c Client) ReadRoster(ctx context.Context, seat Seat, now time.Time) (Roster, error) {
	nodes, leases := map[string]node{}, map[string]lease{}
	if seat.Nodes {
		for _, label := range []string{controlPlaneLabel, etcdLabel} {
			if err := list(ctx, c, nodesPath, label, func(n node) bool { nodes[n.Metadata.Name] = n; return true }); err != nil {
				return Roster{}, err
			}
		}
	}
	if err := list(ctx, c, leasesPath, serverLabel, func(l lease) bool { leases[l.Spec.Holder] = l; return true }); err != nil {
		return Roster{}, err
	}
	self, registered := nodes[seat.Name]
	roster := Roster{Registered: registered, Version: self.Status.NodeInfo.KubeletVersion, seat: seat, uid: self.Metadata.UID, own: leases[seat.Name]}

	names := slices.AppendSeq(slices.Collect(maps.Keys(nodes)), maps.Keys(leases))
	slices.Sort(names)
	var urls []string
	for _, name := range slices.Compact(names) {
		if peer, url, present := seat.peer(name, nodes[name], leases[name], now); present && name != seat.Name {
			roster.Peers, urls = append(roster.Peers, peer), append(urls, url)
		}
	}
	var probes sync.WaitGroup
	for i, url := range urls {
		if url == "" {
			if name := roster.Peers[i].Name; seat.Nodes && nodes[name].Metadata.UID == "" {
				probes.Go(func() { roster.Peers[i].Ailment = c.ping(ctx, leases[name].Metadata.Annotations[pingAnnotation]) })
			}
			continue
		}
		roster.URLs = append(roster.URLs, url)
		probes.Go(func() {
			if c.At(url).Ready(ctx) != nil {
				roster.Peers[i].Ailment = url + " is not ready"
			}
		})
	}
	probes.Wait()
	if seat.Nodes {
		known := roster.URLs
		if _, hasAPI := self.Metadata.Labels[controlPlaneLabel]; hasAPI || seat.API != "" {
			known = append(slices.Clone(known), cmp.Or(seat.API, self.api(seat.Port)))
		}
		strangers, err := c.strangers(ctx, known)
		if err != nil {
			return Roster{}, err
		}
		roster.Peers = append(roster.Peers, strangers...)
	}
	absent, present, err := c.absentees(ctx, seat.Presence, now)
	roster.Peers, roster.Present = append(roster.Peers, absent...), present
	return roster, err
}

// peer joins a server's Node and its Lease, either of which may be zero.
func (s Seat) peer(name string, n node, l lease, now time.Time) (peer rollout.Peer, url string, present bool) {
	var owner types.UID
	if owners := l.Metadata.OwnerReferences; len(owners) > 0 {
		owner = owners[0].UID
	}
	peer.Name = name
	// Otherwise the Lease is from an earlier machine of this name.
	if owner == n.Metadata.UID {
		peer.Report, url = decodeReport(l.Metadata.Annotations), l.Metadata.Annotations[addressAnnotation]
	}
	if n.Metadata.UID == "" {
		return peer, url, owner == "" && now.Sub(l.Spec.Renewed.Time) < oblivion
	}
	if !n.ready() {
		peer.Ailment = "its Node is not Ready"
	}
	if _, hasAPI := n.Metadata.Labels[controlPlaneLabel]; hasAPI {
		url = cmp.Or(url, n.api(s.Port))
	}
	return peer, url, true
}

// absentees returns the servers whose own Lease has lapsed, and counts the others.
func (c Client) absentees(ctx context.Context, prefix string, now time.Time) (absent []rollout.Peer, present int, err error) {
	if prefix == "" {
		return nil, 0, nil
	}
	err = list(ctx, c, nodeLeasesPath, "", func(l lease) bool {
		name, ours := strings.CutPrefix(l.Metadata.Name, prefix)
		switch {
		case !ours:
		case l.Spec.Holder != "" && !now.After(l.expires()):
			present++
		case now.Sub(l.Spec.Renewed.Time) < oblivion:
			absent = append(absent, rollout.Peer{Name: name, Ailment: "its Lease kube-node-lease/" + l.Metadata.Name + " has lapsed"})
		}
		return true
	})
	return absent, present, err
}

// PublishServer publishes the report of the server that read the roster, if it has changed.
func (c Client) PublishServer(ctx context.Context, roster Roster, report rollout.Report, now time.Time) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	seat, old := roster.seat, roster.own
	l := lease{Metadata: metav1.ObjectMeta{
		Name: "k3spki-server-" + seat.Name, ResourceVersion: old.Metadata.ResourceVersion,
		Labels:      map[string]string{serverLabel: "true"},
		Annotations: map[string]string{reportAnnotation: string(text), addressAnnotation: seat.API, pingAnnotation: seat.Supervisor},
	}}
	if len(validation.IsDNS1123Subdomain(l.Metadata.Name)) > 0 {
		l.Metadata.Name = "k3spki-server-" + material.Digest(seat.Name)
	}
	if roster.Registered {
		l.Metadata.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: seat.Name, UID: roster.uid}}
	}
	if maps.Equal(l.Metadata.Annotations, old.Metadata.Annotations) && slices.Equal(l.Metadata.OwnerReferences, old.Metadata.OwnerReferences) &&
		now.Sub(old.Spec.Renewed.Time) < heartbeat {
		return nil
	}
	l.Spec.Holder, l.Spec.Renewed = seat.Name, metav1.NewMicroTime(now)
	return c.put(ctx, l)
}

// PublishAgent puts a report on the agent's own Node.
func (c Client) PublishAgent(ctx context.Context, name string, report rollout.Report) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]string{reportAnnotation: string(text)}}}
	if err := c.call(ctx, http.MethodPatch, nodesPath+"/"+name, nil, patch, nil); err != nil {
		return fmt.Errorf("annotating the Node %s: %w", name, err)
	}
	return nil
}

// Laggard names a Ready agent that has published none of trusts, or returns "".
func (c Client) Laggard(ctx context.Context, trusts ...string) (name string, err error) {
	err = list(ctx, c, nodesPath, "!"+controlPlaneLabel+",!"+etcdLabel, func(n node) bool {
		report := decodeReport(n.Metadata.Annotations)
		if n.ready() && n.Metadata.Annotations[ignoreAnnotation] != "true" && (report == nil || !slices.Contains(trusts, report.Trust)) {
			name = n.Metadata.Name
		}
		return name == ""
	})
	return name, err
}
