package health

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

type countingNode struct {
	configErr, checkErr error
	opens, checks       int
}

func (n *countingNode) HealthCheck() (Check, error) {
	n.opens++
	return func(context.Context) error {
		n.checks++
		return n.checkErr
	}, n.configErr
}

func TestManyRequestsShareOneCheckAndGetNoDetail(t *testing.T) {
	node := &countingNode{configErr: errors.New("secret")}
	now := time.Now()
	handler := &Handler{Node: node, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return now }}
	wantAfter := func(pause time.Duration, want string) {
		t.Helper()
		now = now.Add(pause)
		var requests sync.WaitGroup
		for range 50 {
			requests.Go(func() {
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/healthz", nil))
				if got := fmt.Sprint(answer.Code, " ", answer.Body); got != want+"\n" {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		}
		requests.Wait()
	}

	wantAfter(0, "503 this node's configuration cannot be read")
	node.configErr = nil
	wantAfter(time.Second, "200 ok")
	node.checkErr = UnfitError{Reason: "it is down", Cause: errors.New("secret")}
	wantAfter(time.Second, "503 it is down")
	if node.opens != 2 || node.checks != 2 {
		t.Errorf("150 requests took %d readings and %d checks, want 2 of each", node.opens, node.checks)
	}

	node.checkErr = nil
	node.configErr = errors.New("half edited")
	wantAfter(time.Minute, "200 ok")
}
