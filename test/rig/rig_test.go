package rig

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestEnvHoldsNothingOfTheUsers(t *testing.T) {
	t.Setenv("AWS_PROFILE", "production")
	out := MustRun(t, Command{Path: Tool(t, "env"), Env: Env(t, "AWS_REGION=eu-west-1")})
	if strings.Contains(out, "production") || strings.Contains(out, "AWS_REGION=us-east-1") || !strings.Contains(out, "AWS_REGION=eu-west-1") {
		t.Errorf("the child's environment:\n%s", out)
	}
}

func TestAClaimedPortIsNotGivenAgain(t *testing.T) {
	if address := Loopback(FreePort(t)); claim(t, address) {
		t.Errorf("%s was claimed twice", address)
	}
}

func TestRunReportsOutputAndStatus(t *testing.T) {
	got := Run(t, Command{Path: "sh", Args: []string{"-c", "cat; echo no >&2; exit 3"}, Stdin: "yes"})
	if want := (Result{"yes", "no\n", 3}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPollEndsWithTheProcess(t *testing.T) {
	p := Start(t, Command{Path: "sh", Args: []string{"-c", "echo bye; exit 4"}})
	err := p.Poll(context.Background(), func() error { return errors.New("not yet") })
	if err == nil || !strings.Contains(err.Error(), "exit status 4") || p.Log() != "bye\n" {
		t.Errorf("error %v, log %q", err, p.Log())
	}
}
