package workloads

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

var (
	now = time.Now().Truncate(time.Second)
	// switched is when ca.crt got the new roots, and founded when it was first written.
	switched = now.Add(-pki.Day)
	founded  = now.Add(-pki.Year)
)

// history is the server CA's bundle after each of a cluster's applies.
type history struct{ first, renewed, newRoot, retired, newerRoot string }

func newHistory() history {
	var stored identity.Primary
	apply := func(generation, rootGeneration, retireBefore int) string {
		request := identity.NewCARequest("prod", identity.K3s)
		request.Generation = generation
		request.RootGeneration = rootGeneration
		request.RetireBefore = retireBefore
		_, next, err := identity.Next(request, stored, identity.Attempt{Now: now})
		stored = pkitest.Must(next, err)
		return pkitest.Must(identity.As[*identity.Roots](stored)).CA().Bundles[identity.PurposeServer]
	}
	return history{first: apply(1, 1, 1), renewed: apply(2, 1, 1), newRoot: apply(3, 3, 1), retired: apply(3, 3, 3), newerRoot: apply(4, 4, 3)}
}

func lossOfCAs(before, after string) Loss {
	set := func(bundle string) steps.Set {
		return steps.Set{Bundles: map[identity.Purpose]string{identity.PurposeServer: bundle}}
	}
	return LossOf(set(before), set(after), now)
}

func decode[T any](format string, args ...any) T {
	var object T
	pkitest.Must(0, json.Unmarshal(fmt.Appendf(nil, format, args...), &object))
	return object
}

func stamp(t time.Time) string { return t.Format(time.RFC3339) }

func rootCA(bundle string, created, changed time.Time) RootCA {
	return decode[RootCA](`{
		"metadata": {"creationTimestamp": %q, "managedFields": [
			{"time": %q, "fieldsV1": {"f:data": {"f:ca.crt": {}}}},
			{"time": %q, "fieldsV1": {"f:metadata": {"f:labels": {}}}}]},
		"data": {"ca.crt": %q}}`, stamp(created), stamp(changed), stamp(now), bundle)
}

func TestWhichStepsBreakPods(t *testing.T) {
	h := newHistory()
	unrelated := pkitest.Bundle(pkitest.Root("not cross-signed"))
	for name, step := range map[string]struct {
		before, after string
		breaks        bool
	}{
		"no change":                     {h.newRoot, h.newRoot, false},
		"a new signing CA":              {h.first, h.renewed, false},
		"a cross-signed root":           {h.renewed, h.newRoot, false},
		"its retirement":                {h.newRoot, h.retired, true},
		"the root after that":           {h.retired, h.newerRoot, false},
		"trust in an unrelated root":    {h.first, h.first + unrelated, false},
		"the switch to it":              {h.first + unrelated, unrelated + h.first, true},
		"and the retirement after that": {unrelated + h.first, unrelated, false},
	} {
		loss := lossOfCAs(step.before, step.after)
		if loss.BreaksPods() != step.breaks || loss.BreaksTokens() {
			t.Errorf("%s: breaks pods: %t, tokens: %t", name, loss.BreaksPods(), loss.BreaksTokens())
		}
	}
}

// oldPod is one as the API shows it, which has run since long before the switch.
func oldPod() Pod {
	return decode[Pod](`{
		"metadata": {"namespace": "a", "name": "dns", "creationTimestamp": %[1]q},
		"spec": {
			"volumes": [{"name": "access", "projected": {"sources": [{"serviceAccountToken": {}}, {"configMap": {"name": "kube-root-ca.crt"}}]}}],
			"containers": [{"name": "main", "volumeMounts": [{"name": "access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]}]},
		"status": {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {"startedAt": %[1]q}}}]}}`, stamp(founded))
}

func TestWhichPodsARetirementBreaks(t *testing.T) {
	h := newHistory()
	loss := lossOfCAs(h.newRoot, h.retired)
	arrival := pkitest.Must(loss.ArrivalIn(rootCA(h.newRoot, founded, switched), nil))
	startedAt := func(at time.Time) func(*Pod) {
		return func(p *Pod) { p.Status.ContainerStatuses[0].State.Running.StartedAt = at }
	}
	ignore := map[string]string{IgnoreKey: "true"}

	for name, test := range map[string]struct {
		change func(*Pod)
		breaks bool
	}{
		"an old one":                             {func(*Pod) {}, true},
		"restarted before its file was replaced": {startedAt(switched.Add(time.Minute)), true},
		"restarted after that":                   {startedAt(switched.Add(time.Hour)), false},
		"on a node whose clock is far ahead":     {startedAt(now.Add(time.Hour)), true},
		"replaced, on a node whose clock is behind": {
			func(p *Pod) { p.Metadata.CreationTimestamp = switched.Add(time.Minute) }, false,
		},
		"made as ca.crt changed":   {func(p *Pod) { p.Metadata.CreationTimestamp = switched.Add(time.Second) }, true},
		"not running":              {func(p *Pod) { p.Status.ContainerStatuses[0].State.Running = nil }, false},
		"finished":                 {func(p *Pod) { p.Status.Phase = "Succeeded" }, false},
		"being deleted":            {func(p *Pod) { p.Metadata.DeletionTimestamp = now }, false},
		"ignored by an annotation": {func(p *Pod) { p.Metadata.Annotations = ignore }, false},
		"ignored by a label":       {func(p *Pod) { p.Metadata.Labels = ignore }, false},
		"static":                   {func(p *Pod) { p.Metadata.Annotations = map[string]string{mirrorAnnotation: "x"} }, false},
		"without ca.crt":           {func(p *Pod) { p.Spec.Containers[0].VolumeMounts = nil }, false},
		"with ca.crt elsewhere":    {func(p *Pod) { p.Spec.Containers[0].VolumeMounts[0].MountPath = "/ca" }, true},
		"with a token's Secret":    {func(p *Pod) { p.Spec.Volumes = nil }, true},
		"with an old sidecar": {func(p *Pod) {
			p.Spec.InitContainers = p.Spec.Containers
			p.Status.InitContainerStatuses = p.Status.ContainerStatuses
			p.Status.ContainerStatuses = nil
		}, true},
	} {
		pod := oldPod()
		test.change(&pod)
		if got := loss.BreaksPod(pod, arrival); got != test.breaks {
			t.Errorf("a pod that is %s: breaks is %t", name, got)
		}
	}
}

func TestWhenANamespaceGotTheNewRoots(t *testing.T) {
	h := newHistory()
	loss := lossOfCAs(h.newRoot, h.retired)
	dating := Dating{Bundle: pkitest.Must(pki.ParseCertificates(h.newRoot)), Now: now}
	dating.See(rootCA(h.newRoot, founded, switched.Add(-time.Second)))
	dating.See(rootCA(h.newRoot, founded, switched))

	for name, test := range map[string]struct {
		configMap RootCA
		dates     RootDates
		want      Arrival
	}{
		"at its last change":        {rootCA(h.newRoot, founded, switched), nil, Arrival{at: switched}},
		"as it was made":            {rootCA(h.newRoot, switched, switched), nil, Arrival{at: switched, first: true}},
		"before a later rotation":   {rootCA(h.newRoot, founded, now), dating.Result(), Arrival{at: switched}},
		"never, with the user's CA": {rootCA(pkitest.Bundle(pkitest.Root("own")), founded, switched), nil, Arrival{}},
	} {
		got, err := loss.ArrivalIn(test.configMap, test.dates)
		if err != nil || !got.at.Equal(test.want.at) || got.first != test.want.first {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}

	_, err := loss.ArrivalIn(rootCA(h.first, founded, founded), nil)
	pkitest.WantError(t, err, "does not have the new roots")
	_, err = loss.ArrivalIn(rootCA(h.newRoot, founded, time.Time{}), nil)
	pkitest.WantError(t, err, "does not say when")

	if dating.See(rootCA(h.first, founded, founded)) || dating.Result() != nil {
		t.Error("the roots were dated although a namespace lacks one")
	}
}

// sign returns a JWT. Its header has no key id if kid is empty.
func sign(key crypto.Signer, kid string) string {
	encode := base64.RawURLEncoding.EncodeToString
	unsigned := func(algorithm string) (string, []byte) {
		text := encode(fmt.Appendf(nil, `{"alg": %q, "kid": %q}`, algorithm, kid)) + "." + encode([]byte("{}"))
		digest := sha256.Sum256([]byte(text))
		return text, digest[:]
	}
	if key, isRSA := key.(*rsa.PrivateKey); isRSA {
		text, digest := unsigned("RS256")
		return text + "." + encode(pkitest.Must(rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest)))
	}
	text, digest := unsigned("ES256")
	r, s, err := ecdsa.Sign(rand.Reader, key.(*ecdsa.PrivateKey), digest)
	pkitest.Must(0, err)
	return text + "." + encode(slices.Concat(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))))
}

func lossOfKey(old crypto.Signer, current *ecdsa.PrivateKey) Loss {
	kept := pkitest.SEC1(current)
	both := kept + pkitest.Must(pki.EncodePublicKeys(old.Public()))
	return LossOf(steps.Set{ServiceKey: pki.NewSecret(both)}, steps.Set{ServiceKey: pki.NewSecret(kept)}, now)
}

func secretWith(token string) TokenSecret {
	return decode[TokenSecret](`{"data": {"token": %q}}`, base64.StdEncoding.EncodeToString([]byte(token)))
}

func TestWhichSecretsARetirementBreaks(t *testing.T) {
	current := pkitest.NewKey()
	idOf := func(key crypto.Signer) string { return pkitest.Must(pki.KeyID(key.Public())) }
	for _, old := range []crypto.Signer{pkitest.NewKey(), pkitest.Must(rsa.GenerateKey(rand.Reader, 2048))} {
		loss := lossOfKey(old, current)
		ignored := secretWith(sign(old, idOf(old)))
		ignored.Metadata.Annotations = map[string]string{IgnoreKey: "true"}
		for name, test := range map[string]struct {
			secret TokenSecret
			breaks bool
		}{
			"the old key's":              {secretWith(sign(old, idOf(old))), true},
			"the same, without a key id": {secretWith(sign(old, "")), true},
			"the same, with a line end":  {secretWith(sign(old, "") + "\r\n"), true},
			"the new key's":              {secretWith(sign(current, idOf(current))), false},
			"the new key's, without id":  {secretWith(sign(current, "")), false},
			"an ignored one":             {ignored, false},
			"none yet":                   {secretWith(""), false},
			"something else":             {secretWith("a.b.c"), false},
		} {
			if got := loss.BreaksSecret(test.secret); got != test.breaks {
				t.Errorf("%T, %s: breaks is %t", old, name, got)
			}
		}
	}
}

func FuzzTokenOfAnotherKeyHoldsNothing(f *testing.F) {
	current := pkitest.NewKey()
	loss := lossOfKey(pkitest.NewKey(), current)
	f.Add(sign(current, ""))
	f.Add("eyJhbGciOiJFUzUxMiJ9..")
	f.Fuzz(func(t *testing.T, token string) {
		if loss.BreaksSecret(secretWith(token)) {
			t.Errorf("%q passes for a token of a key that signed none", token)
		}
	})
}
