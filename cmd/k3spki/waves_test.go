package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// admittingAPI is a mock that gives the Node w1 a seat at its third look after it asked.
type admittingAPI struct {
	mu          sync.Mutex
	annotations map[string]string
	looks       int
	// begunAtLook is the look after which the agent said that it would restart.
	begunAtLook int
}

func (a *admittingAPI) turn() (turn rollout.Turn) {
	_ = json.Unmarshal([]byte(a.annotations["k3spki/turn"]), &turn) // absent at first
	return turn
}

func (a *admittingAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	var wave rollout.Wave
	switch {
	case r.Method == http.MethodPatch && r.URL.Path == "/api/v1/nodes/w1":
		var patch struct {
			Metadata struct{ Annotations map[string]string }
		}
		pkitest.Must(0, json.NewDecoder(r.Body).Decode(&patch))
		maps.Copy(a.annotations, patch.Metadata.Annotations)
		if a.turn().Begun && a.begunAtLook == 0 {
			a.begunAtLook = a.looks
		}
	case path.Base(r.URL.Path) == "k3spki-waves" && a.turn().Ticket != "":
		a.looks++
		if a.looks >= 3 {
			wave.Seats = map[string]rollout.Seat{"w1": {Ticket: a.turn().Ticket}}
		}
	}
	// This serves as the wave's Lease and as the kubelet's.
	fmt.Fprintf(w, `{"metadata": {"annotations": {"k3spki/wave": %q}}, "spec": {"renewTime": %q}}`,
		pkitest.Must(json.Marshal(wave)), time.Now().Format(metav1.RFC3339Micro))
}

func TestAK0sWorkerRestartsInItsTurn(t *testing.T) {
	s := newSite(t, identity.K0s)
	api := &admittingAPI{annotations: map[string]string{}}
	root := s.install("agent --join " + nowhere(t))
	url := serveAsController(t, s.install("server"), api)
	kubelet := pkitest.Root("system:node:w1")
	write(t, root, map[string]string{
		k0sDir + "kubelet.conf":                           pkitest.Must(k0s.Token{}.Kubeconfig(url, s.trust().Bundle())).Reveal(),
		k0sDir + "kubelet/pki/kubelet-client-current.pem": pkitest.Bundle(kubelet) + pkitest.PKCS8(kubelet.Key),
		k0sPKI + "ca.crt":                                 s.trust().Bundle(),
		"run/k0s/kubelet.pid":                             "",
	})
	s.env["K3SPKI_ROOT"] = root
	s.env["K3SPKI_INTERVAL"] = "10ms"
	s.env["K3SPKI_RESTART_COMMAND"] = "echo restarted >>" + filepath.Join(root, "run/k0s/kubelet.pid")
	s.rotateK0s(2)
	s.want(0, "sync", "once a server admits this agent", "settled")

	api.mu.Lock()
	defer api.mu.Unlock()
	if restarts := read(root, "run/k0s/kubelet.pid"); restarts != "restarted\n" || api.begunAtLook != 3 {
		t.Errorf("it began at look %d, and the restarts are %q", api.begunAtLook, restarts)
	}
	if turn := api.turn(); turn.Ticket != "" || turn.Done == "" || !strings.Contains(api.annotations["k3spki/report"], `"trust"`) {
		t.Errorf("its Node is left with %v", api.annotations)
	}
}
