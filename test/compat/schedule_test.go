package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestAScheduleSharesItsRecordsWithTheFirstRelease(t *testing.T) {
	store := t.TempDir()
	config := func(ca string) string {
		var blocks strings.Builder
		for kind, arguments := range map[string]string{"cluster_ca": ca, "service_keys": `algorithm = "ecdsa-p256"`, "server_token": "", "agent_token": ""} {
			fmt.Fprintf(&blocks, "resource \"k3spki_%s\" \"this\" {\ncluster = \"prod\"\n%s\n}\n", kind, arguments)
		}
		return blocks.String()
	}
	released := recording.ReleasedWorkspace(t, "K3SPKI_STORE=file:"+store)
	released.Write(config(""))
	released.Apply()
	var trust struct {
		UpdatedAt time.Time `json:"updated_at"`
	}
	if err := json.Unmarshal(pkitest.Must(os.ReadFile(filepath.Join(store, "k3spki/prod/trust.json"))), &trust); err != nil {
		t.Fatal(err)
	}

	w := tf.New(t, released.CLI, "K3SPKI_STORE=file:"+store)
	w.WriteFile(tf.StateFile, released.ReadFile(tf.StateFile))
	w.Write(config(`rotate_every = "1y"`))
	w.Apply()
	tf.Says(t, w.State()["k3spki_cluster_ca.this"].String("rotate_at"), trust.UpdatedAt.AddDate(0, 0, 365).Format(time.RFC3339))

	w.Write(config("rotate_roots_every = \"2s\"\nretire_after = \"1s\""))
	time.Sleep(time.Until(trust.UpdatedAt.Add(2 * time.Second)))
	tf.Says(t, w.Apply(), "Generation 2, due by rotate_roots_every = 2s")

	install := []string{"install", "--cluster=prod", "--role=server", "--store=file:" + store, "--root=" + t.TempDir()}
	rig.MustRun(t, rig.Command{Path: rig.Released(t, rig.K3spki), Args: install})
	released.Write(config("generation = 2\nroot_generation = 2"))
	released.Settled()
}
