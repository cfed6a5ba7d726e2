package aws_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

// gaps is a stand-in for two things that the aws provider needs and moto lacks:
// instance refreshes, and CloudWatch's CBOR protocol. It only keeps what it is sent.
type gaps struct {
	mu        sync.Mutex
	refreshed []string
	alarm     []byte
}

// fillGaps returns the variables that send those two services through the stand-in.
func fillGaps(t *testing.T, aws *moto.Proxy) (*gaps, []string) {
	g, rest := &gaps{}, httputil.NewSingleHostReverseProxy(pkitest.Must(url.Parse(aws.URL)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !g.answer(w, r, body) {
			rest.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return g, []string{"AWS_ENDPOINT_URL_AUTO_SCALING=" + server.URL, "AWS_ENDPOINT_URL_CLOUDWATCH=" + server.URL}
}

func (g *gaps) answer(w http.ResponseWriter, r *http.Request, body []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if form, _ := url.ParseQuery(string(body)); form.Get("Action") == "StartInstanceRefresh" {
		g.refreshed = append(g.refreshed, form.Get("AutoScalingGroupName"))
		_, _ = io.WriteString(w, "<StartInstanceRefreshResponse><StartInstanceRefreshResult/></StartInstanceRefreshResponse>")
		return true
	}
	protocol := r.Header.Get("Smithy-Protocol")
	if protocol == "" {
		return false
	}
	reply := []byte("\xa0") // {}
	switch path.Base(r.URL.Path) {
	case "PutMetricAlarm":
		g.alarm = body
	case "DescribeAlarms":
		reply = append([]byte("\xa1\x6cMetricAlarms\x81"), g.alarm...) // {"MetricAlarms": [alarm]}
	}
	w.Header().Set("Smithy-Protocol", protocol)
	w.Header().Set("Content-Type", "application/cbor")
	_, _ = w.Write(reply)
	return true
}

// refreshes returns the groups whose machines were to be replaced.
func (g *gaps) refreshes() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(slices.Values(g.refreshed))
}
