// Package gate is about the install that runs before a service starts, and so
// holds it back. That install inherits the service's variables and gets no signal
// when the service is stopped, and its success lets the service start.
package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Variable tells install that it runs before a start.
const Variable = "K3SPKI_BEFORE_START"

// managerTimeout bounds each question to systemd.
const managerTimeout = 10 * time.Second

// A Gate is the start of a service that waits for this process.
type Gate struct {
	// script is the process of the shell script that runs install, or 0.
	script int
}

// Find reports whether a start waits for this process. Version 1 of the user
// data and users' own units do not say so, and are recognised.
func Find(ctx context.Context, getenv func(string) string) (Gate, bool) {
	gate := Gate{script: outermostScript()}
	declared, _ := strconv.ParseBool(getenv(Variable))
	if declared || gate.script != 0 {
		return gate, true
	}
	underSystemd := getenv("INVOCATION_ID") != ""
	return gate, underSystemd && unitIsStarting(ctx)
}

// scriptCommand matches the command line of the user data's gate, and of the package's for OpenRC.
var scriptCommand = regexp.MustCompile(`^[^\x00]*sh\x00[^\x00]*(/var/lib/k3spki/before-start|/k3spki-gate)\x00`)

func isScript(pid int) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return scriptCommand.Match(command)
}

var parentLine = regexp.MustCompile(`(?m)^PPid:\s*(\d+)`)

// outermostScript passes over subshells, as only the script itself gets the manager's signal.
func outermostScript() (script int) {
	for pid := os.Getppid(); isScript(pid); {
		script = pid
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		parent := parentLine.FindSubmatch(status)
		if parent == nil {
			break
		}
		pid, _ = strconv.Atoi(string(parent[1]))
	}
	return script
}

var unitInCgroup = regexp.MustCompile(`(?m)^(?:0:|\d+:name=systemd):.*/([^/]+\.service)(?:/|$)`)

// unitIsStarting reports whether this process's own unit is running its ExecStartPre.
func unitIsStarting(ctx context.Context) bool {
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	unit := unitInCgroup.FindSubmatch(cgroups)
	return unit != nil && systemctl(ctx, "show", "--property=SubState", "--", string(unit[1])) == "SubState=start-pre"
}

// systemctl returns what a query prints, which is nothing if it fails.
func systemctl(ctx context.Context, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, managerTimeout)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "systemctl", args...).Output()
	return strings.TrimSpace(string(out))
}

// ErrStopped ends an install whose service is no longer starting.
var ErrStopped = errors.New("the service was stopped while install waited")

// Follow returns a context that ends with [ErrStopped] when the gate's script
// does. A unit with KillMode=process, and OpenRC, stop the script and leave its
// children, so install would go on and write keys for a service that is stopped.
func (g Gate) Follow(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if g.script != 0 {
		go func() {
			for ctx.Err() == nil && isScript(g.script) {
				time.Sleep(100 * time.Millisecond)
			}
			cancel(ErrStopped)
		}()
	}
	return ctx, func() { cancel(nil) }
}
