// Package moto gives a test an AWS account of its own on moto, behind a proxy
// that records calls and injects the faults that moto does not have.
//
//	func TestMain(m *testing.M) { moto.Main(m) }
//
//	aws := moto.New(t)
//	lost := aws.Inject(moto.Rule{Action: "CreateSecret", Secret: "k3spki/prod/roots", Times: 1, Fault: moto.LoseReply})
//	rig.MustRun(t, rig.Command{Path: tofu, Args: args, Env: rig.Env(t, aws.Env()...)})
//	if lost.Hits() != 1 || aws.Count("PutSecretValue") != 0 { ... }
//
// It imports nothing of the product, and no AWS SDK.
package moto

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// shared is the test binary's one moto, which takes seconds to start.
var shared struct {
	once    sync.Once
	dir     string
	process *rig.Process
	url     string
	err     error
}

var listeningOn = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)`)

// Main is a TestMain that stops moto, if a test started it, at the end.
func Main(m *testing.M) {
	m.Run()
	Stop()
}

// Stop ends the shared moto, for a TestMain with more to do than [Main].
func Stop() {
	if shared.process != nil {
		shared.process.Kill()
	}
	_ = os.RemoveAll(shared.dir)
}

func serverURL(t testing.TB) string {
	t.Helper()
	path := rig.Tool(t, "moto_server")
	shared.once.Do(func() { shared.err = start(path) })
	if shared.err != nil {
		t.Fatalf("starting moto: %v", shared.err)
	}
	return shared.url
}

func start(path string) (err error) {
	if shared.dir, err = os.MkdirTemp("", "k3spki-moto-"); err != nil {
		return err
	}
	log := filepath.Join(shared.dir, "log")
	shared.process, err = rig.Launch(rig.Command{
		Path: path,
		Args: []string{"-H", "127.0.0.1", "-p", "0"},
		Env:  rig.EnvAt(shared.dir, "PYTHONUNBUFFERED=1"),
		Log:  log,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	err = shared.process.Poll(ctx, func() error {
		match := listeningOn.FindStringSubmatch(shared.process.Log())
		if match == nil {
			return errors.New("it has not named its port")
		}
		shared.url = match[1]
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, rig.Tail(log))
	}
	return nil
}
