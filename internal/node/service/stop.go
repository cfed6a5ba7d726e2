package service

import (
	"context"
	"errors"
)

// CheckStop fails if there is no way to stop anything.
func (r Restarter) CheckStop() error {
	_, err := r.stopArguments("")
	return err
}

func (r Restarter) stopArguments(name string) ([]string, error) {
	switch manager := r.manager(); {
	case r.StopCommand != "":
		return []string{"/bin/sh", "-c", r.StopCommand}, nil
	case manager == Systemd:
		return []string{"systemctl", "stop", "--", name}, nil
	case manager == OpenRC:
		return r.openRCArguments(openRCStop, name), nil
	}
	return nil, errors.New("no service manager is known for this node; give --stop-command or --service-manager")
}

// Stop stops the service that is usually called name.
func (r Restarter) Stop(ctx context.Context, name string) error {
	return r.run(ctx, "stopping", name, r.stopArguments)
}
