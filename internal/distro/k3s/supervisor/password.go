package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Accepted returns the first of candidates that the server accepts for user, or
// fails with ErrRefused.
func (c *Client) Accepted(ctx context.Context, user User, candidates []pki.Secret) (pki.Secret, error) {
	for i, password := range candidates {
		if password.IsZero() || slices.ContainsFunc(candidates[:i], password.Equal) {
			continue
		}
		if err := c.tryPassword(ctx, user, password); !errors.Is(err, ErrRefused) {
			return password, err
		}
	}
	return pki.Secret{}, fmt.Errorf("%s, as user %q: %w", c.URL, user, ErrRefused)
}

// tryPassword starts with a harmless route of the agents', which every release
// has. It answers 403 to the right server password, which has another role, and
// normally 401 to a wrong one. See doAuth in k3s-io/k3s, pkg/server/auth/auth.go.
//
// But a wrong password goes on to the API server's authenticator. With
// anonymous-auth=true it counts as anonymous there, and gets 403 too. See
// waitForAPIServerHandlers in pkg/daemons/control/server.go. So unless the server
// refuses anonymous callers, the password must open a route of the servers'.
func (c *Client) tryPassword(ctx context.Context, user User, password pki.Secret) error {
	_, err := c.call(ctx, request{path: c.route("client-ca.crt"), user: user, password: password})
	mayBeRight := user == Server && statusOf(err) == http.StatusForbidden
	if !mayBeRight {
		return err
	}
	if c.refusesAnonymous(ctx) {
		return nil
	}
	_, err = c.call(ctx, request{path: c.route("server-bootstrap"), user: Server, password: password})
	if statusOf(err) == http.StatusBadRequest {
		return nil // it was let in, to learn that there is no embedded etcd
	}
	return err
}

// refusesAnonymous reports whether the API server behind the supervisor demands credentials.
func (c *Client) refusesAnonymous(ctx context.Context) bool {
	_, err := c.call(ctx, request{path: "/api"})
	return statusOf(err) == http.StatusUnauthorized
}
