package provider

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func TestOnlyARiseOfRetireBeforeIsARetirement(t *testing.T) {
	first := &identity.ServiceKeys{RetireBefore: 1}
	second := &identity.ServiceKeys{RetireBefore: 2}
	for name, c := range map[string]struct {
		before, after identity.Primary
		retires       bool
	}{
		"a new identity": {after: first},
		"a token":        {before: &identity.Token{}, after: &identity.Token{}},
		"a later change": {before: second, after: second},
		"a rise":         {before: first, after: second, retires: true},
	} {
		if _, retires := retirementIn(ledger.Outcome{Before: c.before, Entry: ledger.Entry{Record: c.after}}); retires != c.retires {
			t.Errorf("%s: got %t", name, retires)
		}
	}
}

func TestARetirementIsHeldAgainstTheReport(t *testing.T) {
	planned := retirement{subject: report.ServiceKeys, before: 3, later: "old tokens"}
	for live, want := range map[int]string{
		0: "No report shows",
		2: "The cluster still runs service_keys generation 2",
		3: "every node runs generation 3.",
		4: "every node runs generation 4.",
	} {
		notice := planned.notice(report.Cluster{Items: map[report.Subject]report.Progress{report.ServiceKeys: {Generation: live}}})
		if text := notice.Title + " " + notice.Detail; !strings.Contains(text, want) || !strings.Contains(text, "refuses old tokens") {
			t.Errorf("with generation %d live: %s", live, text)
		}
	}
}
