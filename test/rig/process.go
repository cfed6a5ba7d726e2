package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const tailLines = 40

// A Command describes a child process.
type Command struct {
	Path  string
	Args  []string
	Env   []string // nil means Env(t) to Start and Run, and the caller's own to Launch
	Dir   string
	Stdin string
	Log   string // the file that output is appended to; Start picks one if empty
}

func (c Command) build(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = c.Env, c.Dir, diesWithParent()
	cmd.WaitDelay = 10 * time.Second
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	return cmd
}

// A Process is a child that is killed when this program ends, however it ends.
type Process struct {
	name, log string
	process   *os.Process
	done      chan struct{}
	err       error
	state     *os.ProcessState
}

// Launch starts a process outside any test. The caller must stop it.
func Launch(c Command) (*Process, error) {
	log, err := os.OpenFile(c.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := c.build(context.Background())
	cmd.Stdout, cmd.Stderr = log, log
	p := &Process{name: filepath.Base(c.Path), log: c.Log, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so keep it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			p.state = cmd.ProcessState
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.process = cmd.Process
	return p, nil
}

// Start starts a process that is killed when the test ends. If the test has
// failed by then, the end of the process's log is printed.
func Start(t testing.TB, c Command) *Process {
	t.Helper()
	if c.Env == nil {
		c.Env = Env(t)
	}
	if c.Log == "" {
		c.Log = filepath.Join(t.TempDir(), "log")
	}
	p, err := Launch(c)
	if err != nil {
		t.Fatalf("starting %s: %v", c.Path, err)
	}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("end of the log of %s:\n%s", p.name, Tail(p.log))
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the process to end and returns how it did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// CPUTime waits for the process to end and returns the processor time it used.
func (p *Process) CPUTime() time.Duration {
	<-p.done
	return p.state.UserTime() + p.state.SystemTime()
}

// Stop sends SIGTERM and waits, killing a process that takes over a minute.
func (p *Process) Stop() {
	_ = p.process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(time.Minute):
		p.Kill()
	}
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.process.Kill()
	<-p.done
}

// Log returns everything in the process's log file.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// Poll is the package's [Poll], but gives up as soon as the process ends.
func (p *Process) Poll(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("%s ended (%s)", p.name, outcome(p.err)))
		case <-ctx.Done():
		}
	}()
	return Poll(ctx, check)
}

func outcome(err error) string {
	if err == nil {
		return "exit status 0"
	}
	return err.Error()
}

// Await is [Eventually], but fails as soon as the process ends.
func (p *Process) Await(t testing.TB, what string, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := p.Poll(ctx, check); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// Tail returns the last lines of a log file.
func Tail(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// A Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
}

// String shows all of the result, for a failure message.
func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs a command to its end. It fails the test only if the command cannot
// start or takes over ten minutes; the exit status is the caller's to judge.
func Run(t testing.TB, c Command) Result {
	t.Helper()
	if c.Env == nil {
		c.Env = Env(t)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := c.build(ctx)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	runtime.LockOSThread() // as in Launch
	err := cmd.Run()
	runtime.UnlockOSThread()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || err != nil && !exited {
		t.Fatalf("running %s: %v\n%s%s", c.Path, errors.Join(err, ctx.Err()), &stdout, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// MustRun is [Run] for a command that has to succeed. It returns standard output.
func MustRun(t testing.TB, c Command) string {
	t.Helper()
	r := Run(t, c)
	if r.Code != 0 {
		t.Fatalf("%s %s: %s", filepath.Base(c.Path), strings.Join(c.Args, " "), r)
	}
	return r.Stdout
}
