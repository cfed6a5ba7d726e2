package loop

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func TestAServerExportsItsAgentsAndAllThatTheAlertRulesUse(t *testing.T) {
	var metrics Metrics
	metrics.observe(Observation{Reportings: []Reporting{{Cluster: "prod"}}, Report: report.Node{
		Identity:     []report.Item{{Name: "ca"}},
		Certificates: []report.Certificate{{Path: "/a.crt"}},
		Agents: &report.Agents{
			Counts: report.Counts{Current: 5, Behind: 4, Down: 3, Ignored: 2, Unbounded: 6},
			Stuck:  1, LeafExpiry: time.Unix(900, 0),
		},
	}})
	answer := httptest.NewRecorder()
	metrics.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	wanted := []string{
		`k3spki_agents{state="current"} 5`, `k3spki_agents{state="behind"} 4`, `k3spki_agents{state="down"} 3`, `k3spki_agents{state="ignored"} 2`,
		"k3spki_agents_stuck 1", "k3spki_agents_unbounded 6", "k3spki_agents_certificate_expiry_timestamp_seconds 900",
	}
	rules := string(pkitest.Must(os.ReadFile("../../../packaging/prometheus/k3spki.rules.yml")))
	for _, name := range regexp.MustCompile(`k3spki_\w+`).FindAllString(rules, -1) {
		wanted = append(wanted, "# TYPE "+name+" ")
	}
	for _, want := range wanted {
		if !strings.Contains(answer.Body.String(), want) {
			t.Errorf("no %s in:\n%s", want, answer.Body)
		}
	}
}
