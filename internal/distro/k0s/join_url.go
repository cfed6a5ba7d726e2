package k0s

import (
	"errors"
	"net"
	"net/url"
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// The ports that workers and controllers join at, unless k0s.yaml moves them.
const (
	workerJoinPort     = "6443"
	controllerJoinPort = "9443"
)

// JoinURL returns the address at which a role joins, given either role's or one
// with no port. Any port but k0s's own two is kept.
func JoinURL(role identity.Role, given string) (string, error) {
	parsed, err := url.Parse(given)
	if err != nil || !distro.IsServerURL(parsed) {
		return "", errors.New("the address to join must look like https://HOST or https://HOST:PORT, with no password, path or query")
	}
	port := parsed.Port()
	switch port {
	case "", workerJoinPort, controllerJoinPort:
		port = defaultJoinPort(role)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", errors.New("the port of the address to join must be from 1 to 65535")
	}
	address := url.URL{Scheme: "https", Host: net.JoinHostPort(parsed.Hostname(), port)}
	return address.String(), nil
}

func defaultJoinPort(role identity.Role) string {
	if role == identity.RoleServer {
		return controllerJoinPort
	}
	return workerJoinPort
}
