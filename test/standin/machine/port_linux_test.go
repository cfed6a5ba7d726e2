package machine

import (
	"errors"
	"net"
	"testing"
	"time"
)

// A connection that a closing port took could be reset, and fail a load's request.
func TestAClosingPortTakesNoConnection(t *testing.T) {
	p, err := listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = p.Close() }()
	if err := ignoreNewConnections(p.TCPListener); err != nil {
		t.Fatal(err)
	}
	var failure net.Error
	if _, err := net.DialTimeout("tcp", p.Addr().String(), 200*time.Millisecond); !errors.As(err, &failure) || !failure.Timeout() {
		t.Errorf("the dial gave %v, want no answer", err)
	}
}
