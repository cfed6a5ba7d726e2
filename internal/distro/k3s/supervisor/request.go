package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const (
	probeTimeout  = 15 * time.Second
	changeTimeout = time.Minute
	maxAnswer     = 4 << 20
)

type request struct {
	path     string
	user     User
	password pki.Secret
	// put is the body, if this is a PUT.
	put any
}

// statusError is an answer with a status that means failure.
type statusError struct {
	code int
	text string
}

func (e *statusError) Error() string { return e.text }

// Is makes both 401 and 403 a refusal: see tryPassword for when a wrong password gets which.
func (e *statusError) Is(target error) bool { return isRefusal(e.code) && target == ErrRefused }

func isRefusal(code int) bool { return code == http.StatusUnauthorized || code == http.StatusForbidden }

// statusOf returns the status of the answer that err is about, or 0.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*statusError](err); ok {
		return answer.code
	}
	return 0
}

func (c *Client) route(name string) string { return "/v1-" + c.program + "/" + name }

// decode is call for a route that answers with JSON.
func (c *Client) decode(ctx context.Context, r request, into any) error {
	body, err := c.call(ctx, r)
	if err != nil {
		return err
	}
	if json.Unmarshal(body, into) != nil {
		// The decoder's message can quote a key.
		return fmt.Errorf("%s%s did not answer with the JSON that %s sends", c.URL, r.path, c.program)
	}
	return nil
}

// call sends r and returns the body of the answer.
func (c *Client) call(ctx context.Context, r request) ([]byte, error) {
	timeout := probeTimeout
	if r.put != nil {
		timeout = changeTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := c.newRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return nil, fmt.Errorf("reading from %s: %w", c.URL, err)
	}
	if resp.StatusCode/100 == 2 {
		return body, nil
	}
	return nil, c.failure(r, resp.StatusCode, body)
}

func (c *Client) newRequest(ctx context.Context, r request) (*http.Request, error) {
	method := http.MethodGet
	var body []byte
	if r.put != nil {
		method = http.MethodPut
		var err error
		body, err = json.Marshal(r.put)
		if err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if r.user != "" {
		req.SetBasicAuth(string(r.user), r.password.Reveal())
	}
	return req, nil
}

// failure turns an answer that is no success into an error.
func (c *Client) failure(r request, code int, body []byte) error {
	if isRefusal(code) {
		return &statusError{code: code, text: fmt.Sprintf("%s, as user %q: %s", c.URL, r.user, ErrRefused)}
	}
	var status struct{ Message string }
	_ = json.Unmarshal(body, &status) // the code will do
	text := fmt.Sprintf("%s%s answered %d %.200q", c.URL, r.path, code, status.Message)
	if code == http.StatusInternalServerError {
		text += "; the reason is in that server's log, under this ID"
	}
	return &statusError{code: code, text: text}
}
