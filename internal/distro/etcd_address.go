package distro

import (
	"net"
	"net/url"
	"strings"
)

// MemberAddress returns where a node reaches its own etcd member, from the value of
// etcd's listen-client-urls. Without one, that is port 2379 on loopback: at ownHost
// if the node has a loopback address of its own, and else at the usual one.
func MemberAddress(listenClientURLs, ownHost string) string {
	const loopback = "127.0.0.1"
	first, _, _ := strings.Cut(listenClientURLs, ",")
	listens, err := url.Parse(strings.TrimSpace(first))
	configured := err == nil && listens.Port() != ""
	switch {
	case configured && net.ParseIP(listens.Hostname()).IsUnspecified():
		return net.JoinHostPort(loopback, listens.Port())
	case configured:
		return listens.Host
	case net.ParseIP(ownHost).IsLoopback():
		return net.JoinHostPort(ownHost, "2379")
	}
	return net.JoinHostPort(loopback, "2379")
}
