// Package service finds a node's service, reads how it is run, and restarts or stops it.
//
// A service that is running comes before one that is enabled, and that before one
// that is only installed or masked. Where systemd runs the host, what it has loaded
// counts. In an image, without D-Bus or before systemd 243, the unit files stand in.
// Under OpenRC, the script counts, with its conf.d file and the files that they load.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// Manager is a service manager.
type Manager string

// The managers.
const (
	Systemd Manager = "systemd"
	OpenRC  Manager = "openrc"
)

// Restarter restarts services in one way.
type Restarter struct {
	Host host.Host
	// Command is a shell command that takes the place of Manager.
	Command string
	// StopCommand is the same for a stop.
	StopCommand string
	// Manager is found on the host if it is empty.
	Manager Manager
	// Name takes the place of the distribution's usual name for its service.
	Name    string
	Timeout time.Duration
}

// Check fails if there is no way to restart anything.
func (r Restarter) Check() error {
	_, err := r.arguments("")
	return err
}

// manager is empty if none is known.
func (r Restarter) manager() Manager {
	// The machine's own manager knows nothing of a node under --root.
	switch {
	case r.Manager != "", r.Host.Path("/") != "/":
		return r.Manager
	case r.Host.Exists("/run/systemd/system"):
		return Systemd
	case r.Host.Exists("/run/openrc"):
		return OpenRC
	}
	return ""
}

func (r Restarter) arguments(name string) ([]string, error) {
	switch manager := r.manager(); {
	case r.Command != "":
		return []string{"/bin/sh", "-c", r.Command}, nil
	case manager == Systemd:
		return []string{"systemctl", "restart", "--", name}, nil
	case manager == OpenRC:
		return r.openRCArguments(openRCRestart, name), nil
	}
	return nil, errors.New("no service manager is known for this node; give --restart-command or --service-manager")
}

// Restart restarts the service that is usually called name. It may return
// before the service is ready.
func (r Restarter) Restart(ctx context.Context, name string) error {
	return r.run(ctx, "restarting", name, r.arguments)
}

// run runs the command that arguments gives for the service. doing names that in an error.
func (r Restarter) run(ctx context.Context, doing, name string, arguments func(string) ([]string, error)) error {
	if r.Name != "" {
		name = r.Name
	}
	args, err := arguments(name)
	if err != nil {
		return err
	}
	// A pipe would stay open in a daemon that the command leaves running.
	output, err := os.CreateTemp("", "k3spki-restart-")
	if err != nil {
		return err
	}
	defer output.Close()
	_ = os.Remove(output.Name())

	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "K3SPKI_SERVICE="+name)
	cmd.Stdout = output
	cmd.Stderr = output
	if slices.Contains(args, openRCRestart) {
		err = runToItsEnd(ctx, cmd)
	} else {
		err = cmd.Run()
	}
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s %s took more than %s", doing, name, r.Timeout)
	}
	return fmt.Errorf("%s %s failed: %w%s", doing, name, err, lastLine(output))
}

func lastLine(output *os.File) string {
	const tail = 300
	size, _ := output.Seek(0, io.SeekEnd)
	end, _ := io.ReadAll(io.NewSectionReader(output, max(0, size-tail), tail))
	text := strings.TrimSpace(string(end))
	if text == "" {
		return ""
	}
	return fmt.Sprintf(": %q", text[strings.LastIndex(text, "\n")+1:])
}
