//go:build !linux

package machine

import (
	"errors"
	"net"
)

func ignoreNewConnections(*net.TCPListener) error { return errors.ErrUnsupported }
