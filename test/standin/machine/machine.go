// Package machine holds what the stand-ins share as programs on a make-believe
// machine: a root directory, child processes, and ports that close gracefully.
package machine

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// Main runs a stand-in's command until it ends or a signal stops it.
func Main(run func(ctx context.Context, args []string) error) {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := run(ctx, arguments())
	signalled := ctx.Err() != nil
	stop()
	if err != nil && !signalled {
		log.Fatalf("level=fatal %v", err)
	}
}

// A Root is the directory that stands for "/".
type Root string

// NewRoot checks the value of STANDIN_ROOT. Outside a guest it is required, so
// that a stand-in can never write to the machine's own /etc or /var.
func NewRoot(dir string) (Root, error) {
	if dir == "" && InGuest() {
		return "/", nil
	}
	if dir = filepath.Clean(dir); !filepath.IsAbs(dir) || dir == "/" {
		return "", fmt.Errorf("STANDIN_ROOT must be the absolute path of a scratch directory, not %q", dir)
	}
	return Root(dir), nil
}

// Path puts an absolute path under the root, unless it is there already.
func (r Root) Path(path string) string {
	if !filepath.IsAbs(path) || strings.HasPrefix(path+"/", string(r)+"/") {
		return path
	}
	return filepath.Join(string(r), path)
}

// RequireLoopback refuses an address that other machines could reach, except in a guest.
func RequireLoopback(host string) error {
	if !net.ParseIP(host).IsLoopback() && !InGuest() {
		return fmt.Errorf("a stand-in listens on loopback only, not on %q", host)
	}
	return nil
}

// Launch starts a child whose output goes to NAME.log in dir, and waits until
// ready passes. Should the child end later on, lost is told why.
func Launch(ctx context.Context, command rig.Command, dir string, ready func(context.Context) error, lost func(error)) (*rig.Process, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	command.Log = filepath.Join(dir, filepath.Base(command.Path)+".log")
	p, err := rig.Launch(command)
	if err != nil {
		return nil, err
	}
	err = p.Poll(ctx, Logged("Waiting for "+command.Path, func() error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return ready(ctx)
	}))
	if err != nil {
		p.Kill()
		return nil, fmt.Errorf("%w\n%s", err, rig.Tail(command.Log))
	}
	go func() {
		err := p.Wait()
		lost(fmt.Errorf("%s ended: %w\n%s", command.Path, err, rig.Tail(command.Log)))
	}()
	return p, nil
}

// Logged returns check with its failures logged, at most every five seconds.
func Logged(what string, check func() error) func() error {
	last := time.Now()
	return func() error {
		err := check()
		if err != nil && time.Since(last) > 5*time.Second {
			last = time.Now()
			log.Printf("%s: %v", what, err)
		}
		return err
	}
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Every runs step at an interval until ctx ends, and logs its failures.
func Every(ctx context.Context, interval time.Duration, what string, step func(context.Context) error) {
	logged := Logged(what, func() error { return step(ctx) })
	for Sleep(ctx, interval) {
		_ = logged()
	}
}
