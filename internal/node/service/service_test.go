package service_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestEachWayToRestart(t *testing.T) {
	// PATH holds nothing but these two, so no real service manager can be reached.
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("RAN", filepath.Join(dir, "ran"))
	for _, name := range []string{"systemctl", "rc-service"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho "+name+` "$@" >>"$RAN"`), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for want, r := range map[string]service.Restarter{
		"systemctl restart -- k3s":                                      {Manager: service.Systemd},
		"rc-service --nodeps mine stop\nrc-service --nodeps mine start": {Manager: service.OpenRC, Name: "mine"},
		"custom k3s": {Manager: service.Systemd, Command: `echo custom $K3SPKI_SERVICE >"$RAN"`},
	} {
		_ = os.Remove(os.Getenv("RAN"))
		r.Host, r.Timeout = host.New(dir), time.Minute
		if err := r.Restart(t.Context(), "k3s"); err != nil {
			t.Fatal(err)
		}
		if got := string(pkitest.Must(os.ReadFile(os.Getenv("RAN")))); got != want+"\n" {
			t.Errorf("ran %q, want %q", got, want)
		}
	}

	r := service.Restarter{Host: host.New(dir), Timeout: time.Minute}
	if err := os.MkdirAll(filepath.Join(dir, "run/systemd/system"), 0o700); err != nil {
		t.Fatal(err)
	}
	pkitest.WantError(t, r.Restart(t.Context(), "k3s"), "--restart-command")
	r.Command = "echo first; echo no such unit >&2; exit 5"
	pkitest.WantError(t, r.Restart(t.Context(), "k3s"), "exit status 5", `"no such unit"`)
	r.Command, r.Timeout = "while :; do :; done", 50*time.Millisecond
	pkitest.WantError(t, r.Restart(t.Context(), "k3s"), "took more than 50ms")
}

func TestEachWayToStop(t *testing.T) {
	// PATH holds nothing but these two, so no real service manager can be reached.
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("RAN", filepath.Join(dir, "ran"))
	for _, name := range []string{"systemctl", "rc-service"} {
		pkitest.Must(0, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho "+name+` "$@" >>"$RAN"`), 0o700))
	}
	for want, r := range map[string]service.Restarter{
		"systemctl stop -- k3s":         {Manager: service.Systemd, Command: "exit 1"},
		"rc-service --nodeps mine stop": {Manager: service.OpenRC, Name: "mine"},
		"custom k3s":                    {StopCommand: `echo custom $K3SPKI_SERVICE >"$RAN"`},
	} {
		_ = os.Remove(os.Getenv("RAN"))
		r.Host, r.Timeout = host.New(dir), time.Minute
		pkitest.Must(0, r.Stop(t.Context(), "k3s"))
		if got := string(pkitest.Must(os.ReadFile(os.Getenv("RAN")))); got != want+"\n" {
			t.Errorf("ran %q, want %q", got, want)
		}
	}
	pkitest.WantError(t, service.Restarter{Host: host.New(dir), Command: "true"}.CheckStop(), "--stop-command")
}
