package kube

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// oldWorkloads is an API with one old token, and old pods in two namespaces. The first
// pod's Node is gone. A listing of pods outlives its snapshot after the first page.
type oldWorkloads struct {
	pods          int
	bundle, token string
	// answers has the status to give for a name in place of its object.
	answers  map[string]int
	requests int
}

func (o *oldWorkloads) pod(i int) string {
	node := "node"
	if i == 0 {
		node = "gone"
	}
	return fmt.Sprintf(`{"metadata": {"namespace": "ns%d", "name": "%d"},
		"spec": {"nodeName": %q, "containers": [{"name": "c", "volumeMounts": [{"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]}]},
		"status": {"containerStatuses": [{"name": "c", "state": {"running": {"startedAt": "2020-01-01T00:00:00Z"}}}]}}`, 2*i/o.pods, i, node)
}

func (o *oldWorkloads) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.requests++
	w.Header().Set("Content-Type", "application/json")
	secret := fmt.Sprintf(`{"metadata": {"namespace": "ns0", "name": "ci"}, "data": {"token": %q}}`, base64.StdEncoding.EncodeToString([]byte(o.token)))
	switch name := path.Base(r.URL.Path); {
	case o.answers[name] != 0:
		w.WriteHeader(o.answers[name])
	case name == "pods":
		o.listPods(w, r)
	case name == "secrets":
		fmt.Fprintf(w, `{"items": [%s]}`, secret)
	case name == "ci":
		fmt.Fprint(w, secret)
	case name == "node":
		fmt.Fprint(w, "{}")
	case name == workloads.RootCAName:
		fmt.Fprintf(w, `{"metadata": {"managedFields": [{"time": "2021-01-01T00:00:00Z", "fieldsV1": {"f:data": {"f:ca.crt": {}}}}]},
			"data": {"ca.crt": %q}}`, o.bundle)
	default:
		fmt.Fprint(w, o.pod(pkitest.Must(strconv.Atoi(name))))
	}
}

func (o *oldWorkloads) listPods(w http.ResponseWriter, r *http.Request) {
	limit := pkitest.Must(strconv.Atoi(r.FormValue("limit")))
	if r.FormValue("continue") == strconv.Itoa(limit) {
		w.WriteHeader(http.StatusGone)
		fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410, "metadata": {"continue": "+%d"}}`, limit)
		return
	}
	first, _ := strconv.Atoi(r.FormValue("continue"))
	end := min(first+limit, o.pods)
	var items []string
	for i := first; i < end; i++ {
		items = append(items, o.pod(i))
	}
	next := ""
	if end < o.pods {
		next = strconv.Itoa(end)
	}
	fmt.Fprintf(w, `{"metadata": {"continue": %q}, "items": [%s]}`, next, strings.Join(items, ","))
}

// newOldWorkloads also returns a source of inspectors, for a step that drops a root and a key.
func newOldWorkloads(t *testing.T, pods int) (*oldWorkloads, func() *Inspector) {
	oldRoot := pkitest.Bundle(pkitest.Root("old"))
	newRoot := pkitest.Bundle(pkitest.Root("new"))
	oldKey := pkitest.NewKey()
	set := func(bundle, key string) steps.Set {
		return steps.Set{Bundles: map[identity.Purpose]string{identity.PurposeServer: bundle}, ServiceKey: pki.NewSecret(key)}
	}
	loss := workloads.LossOf(set(oldRoot+newRoot, pkitest.SEC1(oldKey)), set(newRoot, ""), time.Now())

	header := fmt.Appendf(nil, `{"kid": %q}`, pkitest.Must(pki.KeyID(oldKey.Public())))
	api := &oldWorkloads{
		pods: pods, bundle: oldRoot + newRoot, token: base64.RawURLEncoding.EncodeToString(header) + ".e30.c2ln",
		answers: map[string]int{"gone": http.StatusNotFound},
	}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	return api, func() *Inspector {
		return &Inspector{Client: Client{URL: server.URL, http: server.Client()}, Loss: loss}
	}
}

func TestALargeClusterIsListedOnceAndThenAskedLittle(t *testing.T) {
	api, inspector := newOldWorkloads(t, 2000)
	survey := inspector().Survey(t.Context())
	if got := fmt.Sprint(survey.Pods, survey.Secrets, survey.Unchecked); got != "{1999 [ns0/1 ns0/2 ns0/3]} {1 [ns0/ci]}" {
		t.Errorf("the survey found %s", got)
	}
	// These are 20 pages of pods and one that expired, two namespaces, two Nodes and the Secrets.
	if api.requests != 26 {
		t.Errorf("the survey took %d requests", api.requests)
	}

	api.requests = 0
	api.answers["1"] = http.StatusNotFound
	api.answers["2"] = http.StatusInternalServerError
	api.token = ""
	pods, secrets := inspector().Recheck(t.Context(), survey)
	if got := fmt.Sprint(pods, secrets); got != "{1998 [ns0/2 ns0/3]} {0 []}" {
		t.Errorf("these are left: %s", got)
	}
	if api.requests != 6 {
		t.Errorf("asking again took %d requests", api.requests)
	}
}

func TestASurveyThatCannotFinishSaysWhy(t *testing.T) {
	for refused, want := range map[string]string{
		"pods": "listing pods", "secrets": "listing secrets", "node": "the Node node", workloads.RootCAName: "the namespace ns0",
	} {
		api, inspector := newOldWorkloads(t, 10)
		api.answers[refused] = http.StatusForbidden
		if survey := inspector().Survey(t.Context()); !strings.Contains(survey.Unchecked, want) {
			t.Errorf("with %s refused, the survey is %+v", refused, survey)
		}
	}
}
