package aws_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestScheduledPlan(t *testing.T) {
	t.Parallel()
	rig.Tool(t, "jq")
	setUp := func(env ...string) (string, rig.Command) {
		store := t.TempDir()
		w := tf.New(t, tf.Tofu, append(env, "K3SPKI_STORE=file:"+store)...)
		w.Copy("examples/scheduled-plan")
		w.Apply()
		return store, rig.Command{Path: rig.Tool(t, "sh"), Args: []string{"report.sh"}, Env: w.Env, Dir: w.Dir}
	}

	store, report := setUp()
	want(t, report, 0, "Nothing is due.")
	must(t, os.Remove(filepath.Join(store, "k3spki/prod/trust.json")))
	want(t, report, 2, "update: k3spki_cluster_ca.this")
	report.Args = append(report.Args, "-var=ca_validity=soon")
	want(t, report, 1, "error:")

	_, report = setUp("TF_VAR_ca_validity=200d", "TF_VAR_certificate_validity=5s")
	rig.Eventually(t, "the certificate to be due", func() error {
		if r := rig.Run(t, report); !strings.Contains(r.Stdout, "replace: k3spki_certificate.monitoring") {
			return errors.New(r.String())
		}
		return nil
	})
	want(t, report, 2, "warning: k3spki_cluster_ca.this", "expire")
}
