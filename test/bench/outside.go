package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// outsideTests is as much of a testing.TB as the rigs use, for a program.
type outsideTests struct {
	testing.TB

	start    time.Time
	cleanups []func()
	// ctx ends before the cleanups run, as a test's does.
	ctx    context.Context
	cancel context.CancelFunc
	failed bool
}

func newOutsideTests() *outsideTests {
	ctx, cancel := context.WithCancel(context.Background())
	return &outsideTests{start: time.Now(), ctx: ctx, cancel: cancel}
}

func (o *outsideTests) Context() context.Context { return o.ctx }
func (o *outsideTests) Failed() bool             { return o.failed }

func (*outsideTests) Helper()                  {}
func (o *outsideTests) Cleanup(cleanup func()) { o.cleanups = append(o.cleanups, cleanup) }
func (o *outsideTests) Fatal(args ...any)      { o.Fatalf("%s", fmt.Sprint(args...)) }

func (o *outsideTests) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "[%4.0f s] %s\n", time.Since(o.start).Seconds(), fmt.Sprintf(format, args...))
}

func (o *outsideTests) Fatalf(format string, args ...any) {
	o.Logf(format, args...)
	o.failed = true
	o.exit(1)
}

func (o *outsideTests) TempDir() string {
	dir, err := os.MkdirTemp("", "k3spki-bench-")
	if err != nil {
		o.Fatal(err)
	}
	o.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (o *outsideTests) exit(code int) {
	o.cancel()
	for _, cleanup := range slices.Backward(o.cleanups) {
		cleanup()
	}
	os.Exit(code)
}
