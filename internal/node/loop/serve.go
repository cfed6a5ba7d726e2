package loop

import (
	"context"
	"net"
	"net/http"
	"time"
)

// Serve answers HTTP on address until ctx ends. It returns once it listens.
func Serve(ctx context.Context, address string, handler http.Handler) (net.Addr, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// Anyone may connect, so a connection gets little time and little memory.
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return listener.Addr(), nil
}
