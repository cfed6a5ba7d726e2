package main

import (
	"os"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

func TestMain(m *testing.M) {
	if os.Getenv(peakVariable) != "" {
		main()
	}
	moto.Main(m)
}

// These targets hold on any machine, however busy.
func TestTargetsThatAreCounted(t *testing.T) {
	for name, part := range map[string]func(*bench){"calls": (*bench).calls, "install": (*bench).install, "throttle": (*bench).throttle} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := &bench{t: t, sizes: sizes{installs: 20}}
			part(b)
			var table strings.Builder
			if b.print(&table); strings.Contains(table.String(), "MISS") || !strings.Contains(table.String(), "pass") {
				t.Errorf("\n%s", &table)
			}
		})
	}
}
