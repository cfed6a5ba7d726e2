// Package alerts_test runs the shipped alert rules through the real promtool.
package alerts_test

import (
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

func TestEachAlertFiresOnlyWhenItShould(t *testing.T) {
	promtool := rig.Tool(t, "promtool")
	for _, args := range [][]string{
		{"check", "rules", filepath.Join(rig.Repository(t), "packaging/prometheus/k3spki.rules.yml")},
		{"test", "rules", filepath.Join(rig.Repository(t), "test/alerts/testdata/cases.yml")},
	} {
		rig.MustRun(t, rig.Command{Path: promtool, Args: args})
	}
}
