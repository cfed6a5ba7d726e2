// Package service finds a node's service, reads how it is run, and restarts it.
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

func (r Restarter) arguments(name string) ([]string, error) {
	// The machine's own manager knows nothing of a node under --root.
	detect := r.Manager == "" && r.Host.Path("/") == "/"
	switch {
	case r.Command != "":
		return []string{"/bin/sh", "-c", r.Command}, nil
	case r.Manager == Systemd, detect && r.Host.Exists("/run/systemd/system"):
		return []string{"systemctl", "restart", "--", name}, nil
	case r.Manager == OpenRC, detect && r.Host.Exists("/run/openrc"):
		return r.openRCArguments(name), nil
	}
	return nil, errors.New("no service manager is known for this node; give --restart-command or --service-manager")
}

// Restart restarts the service that is usually called name. It may return
// before the service is ready.
func (r Restarter) Restart(ctx context.Context, name string) error {
	if r.Name != "" {
		name = r.Name
	}
	args, err := r.arguments(name)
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
		return fmt.Errorf("restarting %s took more than %s", name, r.Timeout)
	}
	return fmt.Errorf("restarting %s failed: %w%s", name, err, lastLine(output))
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
