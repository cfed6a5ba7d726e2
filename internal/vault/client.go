// Package vault calls the HTTP API of Vault or OpenBao. It finds the server,
// logs in, retries what may pass, and explains what fails. It knows no secrets
// engine.
package vault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	defaultBackoff = 100 * time.Millisecond
	// maxTries waits about five seconds in all by default, which outlasts an election.
	maxTries = 7
	// retryTimeout ends the retries early if each attempt hangs.
	retryTimeout = time.Minute
)

// Config is what New needs. Every field may be empty.
type Config struct {
	// Settings win over Vault's variables.
	Settings Settings
	// AWSProfile holds the credentials for an AWS login.
	AWSProfile string
	// Logger gets a message for each retry, and never a secret.
	Logger *slog.Logger
	// Backoff is the longest wait before the first retry. It doubles with each.
	Backoff time.Duration
}

// A Client calls one Vault. It is safe for concurrent use.
type Client struct {
	config    Config
	transport *transport
	tokens    tokenSource
}

// New checks c and reads Vault's variables. It makes no network call and reads no file.
func New(c Config) (*Client, error) {
	c.Settings = c.Settings.WithVariables(os.Getenv)
	if err := c.Settings.Check(); err != nil {
		return nil, err
	}
	if c.Settings.Address == "" {
		return nil, fmt.Errorf("the address of Vault is not set: set %s, as in https://vault.example.com:8200", AddressVariable)
	}
	c.Settings.Address = strings.TrimRight(c.Settings.Address, "/")
	c.Settings.Namespace = strings.Trim(c.Settings.Namespace, "/")
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Backoff = cmp.Or(c.Backoff, defaultBackoff)
	client := &Client{config: c, transport: &transport{settings: c.Settings}}
	client.tokens = client.newTokenSource()
	return client, nil
}

// Settings returns the settings in use, with what the variables added.
func (c *Client) Settings() Settings { return c.config.Settings }

// A Request is one call. It may be sent more than once.
type Request struct {
	Method string
	// Path comes after "/v1/", and may end in a query.
	Path string
	// Body is sent as JSON, unless it is nil.
	Body any
	// Anonymous sends no token.
	Anonymous bool
}

// Do makes a call, and decodes the whole reply into reply unless that is nil.
// The error for a reply that is no success wraps a *StatusError.
func (c *Client) Do(ctx context.Context, request Request, reply any) error {
	body, err := c.authorized(ctx, request)
	if err != nil {
		return err
	}
	return c.decode(request, body, reply)
}

func (c *Client) decode(request Request, body []byte, reply any) error {
	if reply == nil {
		return nil
	}
	// The decoder's error is dropped, as it can quote the reply.
	if json.Unmarshal(body, reply) != nil {
		return fmt.Errorf("%s: the reply is not what Vault sends: check the address and the mount", c.describe(request))
	}
	return nil
}

// authorized sends a request with a token, and once more with a fresh one if it is refused.
func (c *Client) authorized(ctx context.Context, request Request) ([]byte, error) {
	if request.Anonymous {
		return c.withRetries(ctx, request, "")
	}
	token, err := c.tokens.current(ctx)
	if err != nil {
		return nil, err
	}
	body, err := c.withRetries(ctx, request, token)
	refusal := forbidden(err)
	if refusal == nil {
		return body, err
	}
	fresh, loginErr := c.tokens.replace(ctx, token, refusal)
	if loginErr != nil {
		return nil, loginErr
	}
	if fresh != token {
		body, err = c.withRetries(ctx, request, fresh)
		refusal = forbidden(err)
	}
	switch {
	case refusal == nil:
		return body, err
	case refusal.Says(invalidToken):
		return nil, fmt.Errorf("%w: %w; %s has expired or was revoked: replace it", ErrDenied, err, c.tokens)
	}
	return nil, fmt.Errorf("%w: %w; %s needs a policy that allows this, on a mount that exists", ErrDenied, err, c.tokens)
}

// invalidToken is what Vault adds to a refusal if the token itself is at fault.
const invalidToken = "invalid token"

// forbidden returns the refusal in err, or nil.
func forbidden(err error) *StatusError {
	status, ok := errors.AsType[*StatusError](err)
	if !ok || status.Status != http.StatusForbidden {
		return nil
	}
	return status
}

func (c *Client) withRetries(ctx context.Context, request Request, token string) ([]byte, error) {
	start := time.Now()
	for try := 1; ; try++ {
		body, err := c.transport.send(ctx, request, token)
		if err == nil {
			return body, nil
		}
		err = fmt.Errorf("%s: %w", c.describe(request), err)
		if !mayPass(err) {
			return nil, err
		}
		if try == maxTries || time.Since(start) > retryTimeout {
			return nil, fmt.Errorf("%w after %d tries: %w", ErrUnavailable, try, err)
		}
		ceiling := c.config.Backoff << (try - 1)
		delay := ceiling/2 + rand.N(ceiling/2+1) //nolint:gosec // Jitter is no secret.
		c.config.Logger.InfoContext(ctx, "waiting for Vault", "reason", err.Error(), "try", try, "delay", delay.Round(time.Millisecond))
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w (%w)", ErrUnavailable, err, ctx.Err())
		case <-time.After(delay):
		}
	}
}

func (c *Client) describe(request Request) string {
	return request.Method + " " + c.transport.url(request)
}
