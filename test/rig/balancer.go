package rig

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
)

// Balance passes each connection on a listener to the next of the backends, in
// turn, until the listener is closed. It tries another backend only if one
// refuses the connection; every other failure reaches the client.
func Balance(l net.Listener, backends func() []string) {
	var turn atomic.Int32
	for {
		client, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = client.Close() }()
			addresses, first := backends(), int(turn.Add(1))
			for i := range addresses {
				server, err := net.Dial("tcp", addresses[(first+i)%len(addresses)])
				if err == nil {
					splice(client, server)
				}
				if !errors.Is(err, syscall.ECONNREFUSED) {
					return
				}
			}
		}()
	}
}

// splice copies both ways until the server has said all, or the client has left.
func splice(client, server net.Conn) {
	defer func() { _ = server.Close() }()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
