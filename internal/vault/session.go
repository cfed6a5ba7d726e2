package vault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// loginInterval is how long a valid token is kept although Vault denies it. A
// new one helps only if the role has changed, and Vault must store each.
const loginInterval = 5 * time.Minute

// A session logs in, and keeps the token for as long as it lasts.
type session struct {
	client *Client
	// mount is the login's path below "auth/".
	mount string
	// credentials returns the body of a login.
	credentials func(context.Context) (map[string]string, error)

	mu       sync.Mutex
	token    string
	loggedIn time.Time
	// lifetime is zero for a token that does not expire.
	lifetime time.Duration
}

func (s *session) String() string { return "the token from auth/" + s.mount }

func (s *session) current(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	expired := s.lifetime > 0 && time.Since(s.loggedIn) >= s.lifetime
	if s.token != "" && !expired {
		return s.token, nil
	}
	return s.login(ctx)
}

func (s *session) replace(ctx context.Context, refused string, refusal *StatusError) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token != refused {
		return s.token, nil // Another call has logged in meanwhile.
	}
	if refusal.Says(invalidToken) {
		return s.login(ctx)
	}
	if time.Since(s.loggedIn) < loginInterval {
		return s.token, nil
	}
	token, err := s.login(ctx)
	if err != nil {
		return "", err
	}
	// If this fails, the old token lasts until it expires, which does no harm.
	_, _ = s.client.transport.send(ctx, Request{Method: http.MethodPost, Path: "auth/token/revoke-self"}, refused)
	return token, nil
}

func (s *session) login(ctx context.Context) (string, error) {
	credentials, err := s.credentials(ctx)
	if err != nil {
		return "", err
	}
	var reply struct {
		Auth struct {
			ClientToken   string `json:"client_token"`
			LeaseDuration int    `json:"lease_duration"`
		}
	}
	start := time.Now()
	err = s.client.Do(ctx, Request{Method: http.MethodPost, Path: "auth/" + s.mount + "/login", Body: credentials, Anonymous: true}, &reply)
	// The status is not wrapped, lest a caller take it for the answer to its own call.
	_, refused := errors.AsType[*StatusError](err)
	switch {
	case errors.Is(err, ErrUnavailable):
		return "", fmt.Errorf("logging in: %w%s", ErrUnavailable, strings.TrimPrefix(err.Error(), ErrUnavailable.Error()))
	case refused:
		return "", fmt.Errorf("%w: logging in: %s; check that auth/%s is enabled and has the role, and that the credentials are current",
			ErrDenied, err.Error(), s.mount)
	case err != nil:
		return "", fmt.Errorf("logging in: %w", err)
	case reply.Auth.ClientToken == "":
		return "", fmt.Errorf("%w: auth/%s gave no token: use a role that needs no second factor", ErrDenied, s.mount)
	}
	s.token = reply.Auth.ClientToken
	s.loggedIn = start
	s.lifetime = time.Duration(reply.Auth.LeaseDuration) * time.Second
	return s.token, nil
}

// appRoleCredentials reads the secret id at each login, so that it can be replaced.
func (c *Client) appRoleCredentials(context.Context) (map[string]string, error) {
	secretID, err := readCredential("secret id", c.config.Settings.SecretIDFile)
	if err != nil {
		return nil, err
	}
	return map[string]string{"role_id": c.config.Settings.RoleID, "secret_id": secretID}, nil
}
