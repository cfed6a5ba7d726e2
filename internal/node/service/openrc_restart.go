package service

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// openRCRestart takes the service's name, and then its supervisor's and that one's
// children's process ids. It is one script, so that the start follows the stop
// even if this program ends in between.
//
//   - Without --nodeps, the services that depend on this one would be stopped too.
//   - OpenRC 0.45 marks a supervised service as stopped after "--nodeps restart",
//     and then neither stops nor starts it. Its supervisor is ended here instead.
//   - A stop returns after five seconds, even if the old process still runs. That
//     gets the 90 seconds that systemd would give it.
const openRCRestart = openRCStop + `
exec rc-service --nodeps "$name" start`

const openRCStop = `name=$1
shift
rc-service --nodeps "$name" stop || exit
[ $# = 0 ] || kill "$1" 2>/dev/null
waited=0
for pid; do
  while kill -0 "$pid" 2>/dev/null && [ $waited -lt 100 ]; do
    [ $waited -lt 90 ] || kill -KILL "$pid"
    sleep 1
    waited=$((waited + 1))
  done
done`

func (r Restarter) openRCArguments(script, name string) []string {
	args := []string{"/bin/sh", "-c", script, "restart", name}
	if r.Host.Path("/") != "/" {
		return args // this machine's processes are not those of a node under --root
	}
	return append(args, supervisedProcesses(name)...)
}

// runToItsEnd waits for cmd until ctx ends, and then leaves it running.
func runToItsEnd(ctx context.Context, cmd *exec.Cmd) error {
	cmd.Cancel = nil
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// supervisedProcesses returns the id of a service's supervise-daemon, and then
// those of its children. OpenRC's own notes of them are gone once it thinks that
// the service has stopped.
func supervisedProcesses(name string) []string {
	isSupervisor := func(commandLine string) bool {
		program, args, _ := strings.Cut(commandLine, "\x00")
		return filepath.Base(program) == "supervise-daemon" && strings.HasPrefix(args, name+"\x00--start\x00")
	}
	supervisors := processesWhere("cmdline", func(pid, commandLine string) bool {
		return isSupervisor(commandLine) && sharesProcessIDs(pid)
	})
	if len(supervisors) != 1 {
		return nil
	}
	children := processesWhere("status", func(_, status string) bool {
		return strings.Contains(status, fmt.Sprintf("\nPPid:\t%s\n", supervisors[0]))
	})
	return append(supervisors, children...)
}

// processesWhere returns the ids of the processes whose file in /proc matches.
func processesWhere(file string, matches func(pid, content string) bool) []string {
	paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
	var pids []string
	for _, path := range paths {
		pid := filepath.Base(filepath.Dir(path))
		content, err := os.ReadFile(path)
		if err == nil && matches(pid, string(content)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// sharesProcessIDs is false for a process in a container, which may have a service of the same name.
func sharesProcessIDs(pid string) bool {
	theirs, _ := os.Readlink("/proc/" + pid + "/ns/pid")
	ours, _ := os.Readlink("/proc/self/ns/pid")
	return theirs == ours
}
