//go:build !linux

package machine

import "net"

func ignoreNewConnections(*net.TCPListener) {}
