package moto

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
)

const (
	stageCurrent  = "AWSCURRENT"
	stagePrevious = "AWSPREVIOUS"
)

// Do makes a Secrets Manager call as a person at the console would: it is not
// recorded and no rule applies. An error fails the test.
func (p *Proxy) Do(action string, params map[string]any) map[string]any {
	p.t.Helper()
	out := p.emulate(secretsRequest(Region, action, params))
	if out.status != http.StatusOK {
		p.t.Fatalf("%s on moto: status %d: %s", action, out.status, out.body)
	}
	return out.fields()
}

// Value returns the current value of a secret, given its full name.
func (p *Proxy) Value(secret string) string {
	p.t.Helper()
	return text(p.Do("GetSecretValue", map[string]any{"SecretId": secret, "VersionStage": stageCurrent})["SecretString"])
}

// Versions returns how many values a secret has had.
func (p *Proxy) Versions(secret string) int {
	p.t.Helper()
	return len(stages(p.Do("DescribeSecret", map[string]any{"SecretId": secret})))
}

// Edit gives an existing secret a new value under a random version id.
func (p *Proxy) Edit(secret, value string) {
	p.t.Helper()
	p.Do("PutSecretValue", map[string]any{"SecretId": secret, "SecretString": value, "ClientRequestToken": rand.Text() + rand.Text()})
}

// Schedule schedules a secret for deletion.
func (p *Proxy) Schedule(secret string) {
	p.t.Helper()
	p.Do("DeleteSecret", map[string]any{"SecretId": secret})
}

// Destroy deletes a secret without recovery.
func (p *Proxy) Destroy(secret string) {
	p.t.Helper()
	p.Do("DeleteSecret", map[string]any{"SecretId": secret, "ForceDeleteWithoutRecovery": true})
}

// Rollback makes the previous version current. To go further back, [Proxy.Do]
// takes UpdateSecretVersionStage.
func (p *Proxy) Rollback(secret string) {
	p.t.Helper()
	described := p.Do("DescribeSecret", map[string]any{"SecretId": secret})
	p.Do("UpdateSecretVersionStage", map[string]any{
		"SecretId": secret, "VersionStage": stageCurrent,
		"RemoveFromVersionId": holder(described, stageCurrent), "MoveToVersionId": holder(described, stagePrevious),
	})
}

// A move is where the two labels are, when that is not where moto has them.
type move struct{ current, previous string }

// emulate forwards a request, but keeps moves of AWSCURRENT away from moto.
func (p *Proxy) emulate(r request) reply {
	if r.Service != "secretsmanager" {
		return p.forward(r)
	}
	if slices.ContainsFunc([]string{"Get", "Describe", "List"}, func(verb string) bool { return strings.HasPrefix(r.Action, verb) }) {
		p.order.RLock()
		defer p.order.RUnlock()
		return p.view(r)
	}
	p.order.Lock()
	defer p.order.Unlock()
	if r.Action == "UpdateSecretVersionStage" && r.Params["VersionStage"] == stageCurrent {
		return p.moveCurrent(r)
	}
	if _, ok := p.moved[r.Secret]; !ok {
		return p.forward(r)
	}
	before := len(stages(p.view(describeRequest(r)).fields()))
	out := p.forward(r)
	if len(stages(p.view(describeRequest(r)).fields())) != before {
		delete(p.moved, r.Secret) // A new version took the label, or the secret is gone.
	}
	return out
}

func (p *Proxy) view(r request) reply {
	if m, ok := p.moved[r.Secret]; ok {
		return m.answer(r, p.forward)
	}
	return p.forward(r)
}

func (p *Proxy) moveCurrent(r request) reply {
	described := p.view(describeRequest(r)).fields()
	m := move{current: text(r.Params["MoveToVersionId"]), previous: text(r.Params["RemoveFromVersionId"])}
	if stages(described)[m.current] == nil || holder(described, stageCurrent) != m.previous {
		return failure(r, http.StatusBadRequest, "InvalidParameterException", "The label cannot be moved between these versions.")
	}
	p.moved[r.Secret] = m
	return jsonReply(http.StatusOK, map[string]any{"ARN": described["ARN"], "Name": described["Name"]})
}

// answer answers a read as if the labels were where m has them.
func (m move) answer(r request, next handler) reply {
	if r.Action == "GetSecretValue" && r.Params["VersionId"] == nil {
		version := m.current
		if r.Params["VersionStage"] == stagePrevious {
			version = m.previous
		}
		r = secretsRequest(r.Region, r.Action, map[string]any{"SecretId": r.Secret, "VersionId": version})
	}
	out := next(r)
	fields := out.fields()
	if fields == nil {
		return out
	}
	if version, ok := fields["VersionId"].(string); ok {
		fields["VersionStages"] = m.labels(version)
	}
	for version := range stages(fields) {
		stages(fields)[version] = m.labels(version)
	}
	return jsonReply(out.status, fields)
}

func (m move) labels(version string) []string {
	switch version {
	case m.current:
		return []string{stageCurrent}
	case m.previous:
		return []string{stagePrevious}
	}
	return []string{}
}

func describeRequest(r request) request {
	return secretsRequest(r.Region, "DescribeSecret", map[string]any{"SecretId": r.Secret})
}

func (p *Proxy) describe(r request) map[string]any {
	return p.emulate(describeRequest(r)).fields()
}

func stages(described map[string]any) map[string]any {
	versions, _ := described["VersionIdsToStages"].(map[string]any)
	return versions
}

func holder(described map[string]any, stage string) string {
	for version, labels := range stages(described) {
		if list, _ := labels.([]any); slices.Contains(list, any(stage)) {
			return version
		}
	}
	return ""
}
