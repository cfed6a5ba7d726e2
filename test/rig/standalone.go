package rig

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// Standalone is as much of a testing.TB as the rigs use, for a program that is
// no test. It logs to standard error, and a fatal error ends the program.
type Standalone struct {
	testing.TB

	start    time.Time
	cleanups []func()
	// ctx ends before the cleanups run, as a test's does.
	ctx    context.Context
	cancel context.CancelFunc
	failed bool
}

// NewStandalone starts the clock. End the program with [Standalone.Exit].
func NewStandalone() *Standalone {
	ctx, cancel := context.WithCancel(context.Background())
	return &Standalone{start: time.Now(), ctx: ctx, cancel: cancel}
}

// Elapsed returns the time since [NewStandalone].
func (s *Standalone) Elapsed() time.Duration { return time.Since(s.start) }

// Context implements testing.TB.
func (s *Standalone) Context() context.Context { return s.ctx }

// Failed implements testing.TB.
func (s *Standalone) Failed() bool { return s.failed }

// Helper implements testing.TB.
func (*Standalone) Helper() {}

// Cleanup implements testing.TB.
func (s *Standalone) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Fatal implements testing.TB.
func (s *Standalone) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

// Logf implements testing.TB.
func (s *Standalone) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "[%4.0f s] %s\n", s.Elapsed().Seconds(), fmt.Sprintf(format, args...))
}

// Fatalf implements testing.TB. The message comes last, below the logs that the cleanups print.
func (s *Standalone) Fatalf(format string, args ...any) {
	s.failed = true
	s.cleanUp()
	s.Logf(format, args...)
	os.Exit(1)
}

// TempDir implements testing.TB.
func (s *Standalone) TempDir() string {
	dir, err := os.MkdirTemp("", "k3spki-")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Exit runs the cleanups and ends the program.
func (s *Standalone) Exit(code int) {
	s.cleanUp()
	os.Exit(code)
}

func (s *Standalone) cleanUp() {
	s.cancel()
	cleanups := s.cleanups
	s.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}
