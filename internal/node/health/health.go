// Package health tells a load balancer whether a node serves at this moment. It
// shares nothing with the steps of sync, so none of them can hold an answer up.
package health

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

const (
	// timeout is below that of the usual load balancer, which would otherwise get no reason.
	timeout = 4 * time.Second
	// answerGoodFor bounds the cost of many requests to one check in that time.
	answerGoodFor = time.Second
	// checkGoodFor is how long a node's configuration is used before it is read again.
	checkGoodFor = 30 * time.Second
)

// Check asks a node's service now, and fails unless it is fit for traffic.
type Check func(context.Context) error

// Node is something whose health can be checked.
type Node interface {
	// HealthCheck reads the node's configuration.
	HealthCheck() (Check, error)
}

// UnfitError is why a node is not healthy.
type UnfitError struct {
	// Reason is a fixed phrase, since anyone may ask for it.
	Reason string
	// Cause goes only to the log. It may be nil.
	Cause error
}

func (f UnfitError) Error() string {
	if f.Cause == nil {
		return f.Reason
	}
	return f.Reason + ": " + f.Cause.Error()
}

const healthy = "ok"

// Handler answers 200 or 503, with one line.
type Handler struct {
	Node Node
	Log  *slog.Logger
	Now  func() time.Time

	// mu is held during a check, so that the requests which arrive meanwhile share its answer.
	mu         sync.Mutex
	check      Check
	openedAt   time.Time
	answer     string
	answeredAt time.Time
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Others share the answer, so a client that hangs up must not spoil it.
	answer := h.currentAnswer(context.WithoutCancel(r.Context()))
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	if answer != healthy {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, answer)
}

func (h *Handler) currentAnswer(ctx context.Context) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Now().Sub(h.answeredAt) < answerGoodFor {
		return h.answer
	}
	err := h.runCheck(ctx)
	answer := answerTo(err)
	switch {
	case answer == h.answer:
	case err == nil:
		h.Log.Info("the health check passes")
	default:
		h.Log.Warn("the health check fails", "reason", err)
	}
	h.answer = answer
	h.answeredAt = h.Now()
	return answer
}

func (h *Handler) runCheck(ctx context.Context) error {
	if h.Now().Sub(h.openedAt) >= checkGoodFor {
		check, err := h.Node.HealthCheck()
		switch {
		case err == nil:
			h.check = check
		case h.check == nil:
			return err
		}
		// A file that is half edited does not stop a running service, so the last check stays.
		h.openedAt = h.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return h.check(ctx)
}

func answerTo(err error) string {
	if err == nil {
		return healthy
	}
	if unfit, ok := errors.AsType[UnfitError](err); ok {
		return unfit.Reason
	}
	return "this node's configuration cannot be read"
}
