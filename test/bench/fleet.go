package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// statusEvery is how often a kubelet writes a status that has not changed, by default.
const statusEvery = 5 * time.Minute

// A fleet is Node objects with no machines behind them.
type fleet struct {
	api kube.Client
	// http keeps its connections, which api does not.
	http  *http.Client
	count int
	// model is the Node of a real agent that is up to date.
	model kube.Node
	// nodeSize is that of one Node as the API server returns it.
	nodeSize int
	// posted counts the statuses that were written.
	posted atomic.Int64
}

// newFleet talks to kube-apiserver's own port, past the stand-in.
func (b *bench) newFleet(server *cluster.Node, model kube.Node) *fleet {
	api := server.Admin()
	api.URL = "https://" + server.Address(cluster.APIPort+1)
	config, err := api.TLS()
	b.must(err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 16}}
	return &fleet{api: api, http: client, count: b.nodeCount, model: model}
}

func (*fleet) name(i int) string { return fmt.Sprintf("node-%05d", i) }

// laggard is the last that a list would come to.
func (f *fleet) laggard() string { return f.name(f.count - 1) }

func (f *fleet) create(ctx context.Context) error {
	group, creating := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range f.count {
		group.Go(func() error { return f.send(creating, http.MethodPost, kube.NodesPath, "application/json", f.node(i)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var node []byte
	err := f.api.Get(ctx, kube.NodesPath+"/"+f.name(0), &node)
	f.nodeSize = len(node)
	return err
}

// postStatuses writes each Node's status in turn, as often as its kubelet would, until ctx ends.
func (f *fleet) postStatuses(ctx context.Context) error {
	var group errgroup.Group
	ticker := time.NewTicker(statusEvery / time.Duration(f.count))
	defer ticker.Stop()
	for i := 0; ; i++ {
		select {
		case <-ctx.Done():
			return group.Wait()
		case <-ticker.C:
		}
		path := kube.NodesPath + "/" + f.name(i%f.count) + "/status"
		status := kube.Object{"status": kube.Object{"conditions": conditions()}}
		group.Go(func() error {
			defer f.posted.Add(1)
			return f.send(context.WithoutCancel(ctx), http.MethodPatch, path, "application/merge-patch+json", status)
		})
	}
}

func (f *fleet) send(ctx context.Context, method, path, contentType string, object kube.Object) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, f.api.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := f.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return err
}

// node has about as much in it as that of a machine which runs a few pods.
func (f *fleet) node(i int) kube.Object {
	name := f.name(i)
	address := fmt.Sprintf("10.0.%d.%d", i/250, 1+i%250)
	labels := maps.Clone(f.model.Metadata.Labels)
	labels["kubernetes.io/hostname"] = name
	annotations := map[string]string{"k3s.io/hostname": name, "k3s.io/internal-ip": address, "flannel.alpha.coreos.com/public-ip": address}
	if name != f.laggard() {
		maps.Copy(annotations, f.model.Metadata.Annotations)
	}
	var images []kube.Object
	for image := range 15 {
		repository := fmt.Sprintf("registry.example.com/team/service-%d", image)
		digest := fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(repository)))
		images = append(images, kube.Object{"names": []string{digest, repository + ":v1.2.3"}, "sizeBytes": 50_000_000 + image})
	}
	resources := kube.Object{"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
	return kube.Object{
		"metadata": kube.Object{"name": name, "labels": labels, "annotations": annotations},
		"status": kube.Object{
			"conditions":  conditions(),
			"addresses":   []kube.Object{{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}},
			"capacity":    resources,
			"allocatable": resources,
			"images":      images,
			"nodeInfo": kube.Object{
				"kubeletVersion": "v1.34.3+k3s1", "osImage": "Debian GNU/Linux 12 (bookworm)", "kernelVersion": "6.1.0-28-cloud-amd64",
				"containerRuntimeVersion": "containerd://2.1.5-k3s1", "operatingSystem": "linux", "architecture": "amd64",
			},
		},
	}
}

func conditions() []kube.Object {
	now := time.Now().UTC().Format(time.RFC3339)
	condition := func(kind, status string) kube.Object {
		return kube.Object{
			"type": kind, "status": status, "reason": "Kubelet" + kind, "message": "the kubelet has posted its status",
			"lastHeartbeatTime": now, "lastTransitionTime": "2025-01-01T00:00:00Z",
		}
	}
	return []kube.Object{condition("MemoryPressure", "False"), condition("DiskPressure", "False"), condition("PIDPressure", "False"), condition("Ready", "True")}
}
