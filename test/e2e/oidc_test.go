package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const stsAudience = "sts.amazonaws.com"

// oidcConfiguration takes the folder of the modules, the service keys' two numbers, and whether to wait.
const oidcConfiguration = `
module "identity" {
  source         = "%[1]s/identity"
  cluster        = "prod"
  generations    = { service_keys = %[2]d }
  retire_before  = { service_keys = %[3]d }
  published_jwks = module.oidc.published_jwks
  wait           = %[4]t
  wait_timeout   = "12m"
}

module "oidc" {
  source = "%[1]s/aws-oidc"
  name   = "prod"
  jwks   = module.identity.jwks
}

data "k3spki_node" "server" {
  cluster           = "prod"
  role              = "server"
  user_data_version = 2
  config            = yamlencode({ kube-apiserver-arg = module.oidc.kube_apiserver_args })
}

resource "terraform_data" "launch_template" {
  input = data.k3spki_node.server.user_data

  lifecycle { create_before_destroy = true }
}

output "issuer_url" { value = module.oidc.issuer_url }
output "bucket" { value = module.oidc.bucket_name }
output "args" { value = module.oidc.kube_apiserver_args }
`

// published is a copy of an issuer's documents, by URL. It answers in the issuer's place.
type published struct {
	issuer    string
	documents map[string][]byte
}

// download copies the documents from the bucket, with no credentials.
func download(t *testing.T, aws *moto.Proxy, outputs tf.Values) published {
	t.Helper()
	p := published{issuer: outputs.String("issuer_url"), documents: map[string][]byte{}}
	for _, path := range []string{"/.well-known/openid-configuration", "/openid/v1/jwks"} {
		request := pkitest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, aws.URL+"/"+outputs.String("bucket")+path, nil))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		p.documents[p.issuer+path] = pkitest.Must(io.ReadAll(response.Body))
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s is not public: %s", path, response.Status)
		}
	}
	return p
}

func (p published) RoundTrip(request *http.Request) (*http.Response, error) {
	document, found := p.documents[request.URL.String()]
	if !found {
		return nil, fmt.Errorf("nothing is published at %s", request.URL)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(document))}, nil
}

// verify checks a token as STS would, knowing only the issuer's URL.
func (p published) verify(t *testing.T, token string) error {
	t.Helper()
	ctx := oidc.ClientContext(t.Context(), &http.Client{Transport: p})
	provider, err := oidc.NewProvider(ctx, p.issuer)
	if err != nil {
		t.Fatal(err)
	}
	_, err = provider.Verifier(&oidc.Config{ClientID: stsAudience}).Verify(ctx, token)
	return err
}

func (p published) mustVerify(t *testing.T, what, token string) {
	t.Helper()
	if err := p.verify(t, token); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// stsToken returns what a pod's projected volume would hold.
func (s *site) stsToken() string {
	s.t.Helper()
	var reply struct{ Status struct{ Token string } }
	request := kube.Object{"spec": kube.Object{"audiences": []string{stsAudience}, "expirationSeconds": 86400}}
	if err := s.Admin().Do(s.t.Context(), http.MethodPost, "/api/v1/namespaces/default/serviceaccounts/default/token", request, &reply); err != nil {
		s.t.Fatal(err)
	}
	return reply.Status.Token
}

// The cluster is an imported one, which has tokens from k3s's own issuer and no next key.
func TestTokensVerifyAgainstWhatIsPublished(t *testing.T) {
	t.Parallel()
	const (
		keys      = "module.identity.k3spki_service_keys.this"
		keyObject = "module.oidc.aws_s3_object.jwks"
	)
	aws := moto.New(t)
	s := newSite(t, cluster.Options{Token: "for-servers", AgentToken: "for-agents"}, directoryStore(t), reports)
	w := s.workspace
	// The SDK puts the account before the host of S3 Control, which a loopback
	// address cannot take. As an HTTP proxy, moto gets those calls all the same.
	w.Env = slices.Concat(w.Env, aws.Env(), []string{"HTTP_PROXY=" + aws.URL})
	modules := pkitest.Must(filepath.Rel(w.Dir, filepath.Join(rig.Repository(t), "modules")))
	wait := false
	configure := func(generation, retireBefore int) {
		w.Write(fmt.Sprintf(oidcConfiguration, modules, generation, retireBefore, wait))
	}
	planOnlyKeys := func() tf.Plan {
		t.Helper()
		plan := w.Plan()
		if got := slices.Sorted(maps.Keys(plan.Changes)); !slices.Equal(got, []string{keys, keyObject}) {
			t.Fatalf("the plan should change only the keys:\n%s", plan.Text)
		}
		return plan
	}

	s.Up(1, 0, nil)
	server := s.Servers()[0]
	fromK3s := pkitest.Must(s.Admin().RequestToken(t.Context(), "from-k3s"))
	s.run(server, 0, "import")

	t.Log("the first apply publishes the keys before it launches anything")
	configure(1, 1)
	w.Init()
	log := w.Apply()
	_, afterPublishing, _ := strings.Cut(log, keyObject+": Creation complete")
	tf.Says(t, afterPublishing, "terraform_data.launch_template: Creating")
	if strings.Contains(log, "data.k3spki_node.server will be read during apply") {
		t.Errorf("the user data is not known at plan:\n%s", log)
	}
	first := download(t, aws, w.Outputs())
	server.Configure(kube.Object{"kube-apiserver-arg": w.Outputs().Get("args")})
	s.run(server, 0, "install --role server")
	server.Restart()
	s.watch(server)
	s.awaitReport(`"state": "settled"`)
	s.unwatch(server)
	oldToken := s.stsToken()
	first.mustVerify(t, "a token of the imported key", oldToken)
	admin := s.Admin()
	if _, err := (kube.Client{URL: admin.URL, Roots: admin.Roots}).WithToken(fromK3s).WhoAmI(t.Context()); err != nil {
		t.Errorf("a token from k3s's own issuer is refused: %v", err)
	}

	t.Log("a rotation dies between the store and S3, and neither another nor a retirement may follow")
	configure(2, 1)
	rotation := planOnlyKeys()
	outage := aws.Inject(moto.Rule{When: func(c moto.Call) bool { return c.Service == "s3" }, Fault: moto.Fail(http.StatusForbidden, "AccessDenied", "Denied")})
	w.Fails("apply "+rotation.File, keyObject)
	outage.Remove()
	configure(3, 1)
	w.Fails("plan", "The next signing key is not published yet", "Apply with generation = 2 first")
	configure(2, 2)
	w.Fails("plan", "A server may still sign with a key that would be withdrawn")

	t.Log("the next apply publishes, and waits for the cluster")
	s.watch(server)
	wait = true
	configure(2, 1)
	w.Apply()
	newToken := s.stsToken()
	first.mustVerify(t, "a token of the new key, against the documents from before the rotation", newToken)
	rotated := download(t, aws, w.Outputs())
	rotated.mustVerify(t, "a token of the old key, after the rotation", oldToken)
	rotated.mustVerify(t, "a token of the new key, after the rotation", newToken)

	t.Log("a saved plan retires the old key")
	configure(2, 2)
	w.Apply(planOnlyKeys().File)
	retired := download(t, aws, w.Outputs())
	retired.mustVerify(t, "a token of the new key, after the retirement", newToken)
	if err := retired.verify(t, oldToken); err == nil || !strings.Contains(err.Error(), "signature") {
		t.Errorf("a token of the retired key gave %v, want a refusal of its signature", err)
	}
	w.Settled()
}
