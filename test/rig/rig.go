// Package rig holds what every test that runs real programs needs: finding
// tools ([Tool]), building ours ([Build]), a harmless environment ([Env]),
// addresses that no other test process has ([FreePort], [Subnet]), child
// processes ([Start], [Run]) and waiting ([Eventually]).
//
//	port := rig.FreePort(t)
//	moto := rig.Start(t, rig.Command{
//		Path: rig.Tool(t, "moto_server"),
//		Args: []string{"-H", "127.0.0.1", "-p", strconv.Itoa(port)},
//	})
//	moto.Await(t, "moto to listen", rig.Listening(rig.Loopback(port)))
//
// It imports nothing of the product.
package rig

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"testing"
	"time"
)

// Patience is how long [Eventually] waits. It is long because it only matters
// when a test is about to fail or the machine is overloaded.
const Patience = 3 * time.Minute

// Tool returns the path of a program on PATH, or fails the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%s is not on PATH: run `make test`, which gets the tools, or `make tools` and put them on PATH", name)
	}
	return path
}

// Eventually calls check until it returns nil, and fails the test with its
// last error after [Patience]. What completes the phrase "waiting for".
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	EventuallyWithin(t, Patience, what, check)
}

// EventuallyWithin is [Eventually] with another deadline.
func EventuallyWithin(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := Poll(ctx, check); err != nil {
		t.Fatalf("waiting %v for %s: %v", limit, what, err)
	}
}

// Poll calls check until it returns nil or ctx ends, and then returns check's
// last error together with the context's cause.
func Poll(ctx context.Context, check func() error) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}

// Listening returns a check that passes once address accepts a TCP connection.
func Listening(address string) func() error {
	return func() error {
		conn, err := net.DialTimeout("tcp", address, 5*time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
