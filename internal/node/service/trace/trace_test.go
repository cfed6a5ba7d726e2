package trace_test

import (
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace"
)

// Whole services are tested in package service. These are the rules of the tracer alone.
func TestFollow(t *testing.T) {
	for script, want := range map[string][]string{
		"exec app --dir '/a b'":                        {"--dir|/a b"},
		"D=/a; nice -n 5 env X=1 app --dir \"$D\"":     {"--dir|/a"},
		". /etc/vars; exec app $ARGS":                  {"--dir|/sourced"},
		"exec app --dir \"$(fetch)\"":                  {"--dir|" + trace.Unknown},
		"if probe; then exec app a; fi; exec app b":    {"a", "b"},
		"echo app; exit 0; exec app never":             nil,
		"start() { exec app \"$@\"; }; start --dir /f": {"--dir|/f"},
	} {
		tracer := trace.Tracer{
			Disk: distro.Disk{FS: fstest.MapFS{
				"bin/start": {Data: []byte("#!/bin/sh\n" + script + "\n"), Mode: 0o755},
				"etc/vars":  {Data: []byte("ARGS='--dir /sourced'\n")},
			}},
			Name:      "app",
			IsProgram: func(args []trace.Word) bool { return path.Base(args[0].Text) == "app" },
		}
		var got []string
		for _, start := range tracer.Follow(trace.Process{Args: []trace.Word{{Text: "/bin/start"}}}).Starts {
			var words []string
			for _, word := range start.Args[1:] {
				words = append(words, word.Text)
			}
			got = append(got, strings.Join(words, "|"))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s starts the program with %q, want %q", script, got, want)
		}
	}
}
