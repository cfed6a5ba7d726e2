package aws_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

func TestAHostThatReportsCallsWhatItsPolicyAllows(t *testing.T) {
	t.Parallel()
	notEtcd := httptest.NewServer(http.NotFoundHandler())
	defer notEtcd.Close()
	aws := moto.New(t)
	w := newIdentity(t, "etcd", aws.Env()...)
	w.WriteFile("nodes.tf", fmt.Sprintf(`
data "k3spki_node" "this" {
  cluster      = "prod"
  role         = "etcd"
  report       = true
  kms_key_id   = %q
  install_args = ["--endpoint=https://%s"]
}`, keyID, notEtcd.Listener.Addr()))
	w.Apply()
	node := w.State()["data.k3spki_node.this"]
	lagOnce(aws, "host")
	root := installFrom(t, node.String("user_data"), append(aws.EnvAs("host"), "K3SPKI_REPORT=true"))
	sync := k3spki(t, aws.EnvAs("host"), "sync --restart-command true --root "+root)
	report := k3spki(t, aws.Env(), "report --root "+t.TempDir())

	rig.MustRun(t, sync)
	want(t, report, 3, "prod", "waiting", "0 of 1", "it is not healthy")
	rig.MustRun(t, sync)
	if versions := aws.Versions("k3spki/prod/status"); versions != 1 {
		t.Errorf("a report that has not changed has %d versions", versions)
	}
	aws.Edit("k3spki/prod/status", "{}")
	want(t, report, 1, "unknown", "damaged")
	rig.MustRun(t, sync)
	want(t, report, 3, "waiting")
	matches(t, aws, "host", node.String("iam_policy"))
}
