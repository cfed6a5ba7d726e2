package machine

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// drainLimit bounds the wait for connections at shutdown: a watch never ends.
const drainLimit = 10 * time.Second

// A port is a listener that can close without resetting any connection. A
// plain Close resets those that the kernel has taken but nobody has accepted.
type port struct {
	*net.TCPListener
	closing atomic.Bool
	closed  chan struct{}
	open    atomic.Int32
}

func listen(address string) (*port, error) {
	// Go prefers Multipath TCP, whose sockets take no filter.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	l, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	return &port{TCPListener: l.(*net.TCPListener), closed: make(chan struct{})}, nil
}

func (p *port) Accept() (net.Conn, error) {
	for {
		last := p.closing.Load()
		_ = p.SetDeadline(time.Now().Add(100 * time.Millisecond))
		conn, err := p.TCPListener.Accept()
		if err == nil {
			p.open.Add(1)
			return counted{conn, sync.OnceFunc(func() { p.open.Add(-1) })}, nil
		}
		if last {
			_ = p.Close()
			close(p.closed)
			return nil, net.ErrClosed
		}
	}
}

// shut takes no new connection, and returns once the backlog is accepted.
func (p *port) shut() {
	if err := ignoreNewConnections(p.TCPListener); err != nil {
		log.Printf("Closing %s may reset a connection: %v", p.Addr(), err)
	}
	p.closing.Store(true)
	<-p.closed
}

type counted struct {
	net.Conn
	closed func()
}

func (c counted) Close() error {
	c.closed()
	return c.Conn.Close()
}

func drain(limit time.Duration, idle func() bool) {
	for end := time.Now().Add(limit); !idle() && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// Forward passes the TCP connections on an address to a backend. Stop closes
// the port and gives open connections a little time to end.
func Forward(address, backend string) (stop func(), err error) {
	p, err := listen(address)
	if err != nil {
		return nil, err
	}
	go rig.Balance(p, func() []string { return []string{backend} })
	return func() {
		p.shut()
		drain(drainLimit/2, func() bool { return p.open.Load() == 0 })
	}, nil
}

// Serve serves HTTPS on an address. Stop closes the port, ends watches, and
// answers the requests of every connection that was made before it returns.
// Server.Shutdown alone would drop those whose first request is on its way.
func Serve(address string, config *tls.Config, handler http.Handler) (stop func(), err error) {
	p, err := listen(address)
	if err != nil {
		return nil, err
	}
	var busy sync.Map
	watches, endWatches := context.WithCancel(context.Background())
	server := &http.Server{
		TLSConfig:         config,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if key := conn.RemoteAddr().String(); state == http.StateNew || state == http.StateActive {
				busy.Store(key, nil)
			} else {
				busy.Delete(key)
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("watch") {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				defer context.AfterFunc(watches, cancel)()
				r = r.WithContext(ctx)
			}
			handler.ServeHTTP(w, r)
		}),
	}
	go func() { _ = server.ServeTLS(p, "", "") }()
	return func() {
		p.shut()
		endWatches()
		drain(drainLimit, func() bool {
			for range busy.Range {
				return false
			}
			return true
		})
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	}, nil
}
