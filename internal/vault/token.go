package vault

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A tokenSource is one way to get a token. As a string, it names that token in a message.
type tokenSource interface {
	fmt.Stringer
	current(ctx context.Context) (string, error)
	// replace is called after Vault refused a token. It returns the same one if it has no better.
	replace(ctx context.Context, refused string, refusal *StatusError) (string, error)
}

func (c *Client) newTokenSource() tokenSource {
	settings := c.config.Settings
	switch {
	case settings.TokenFile != "":
		return tokenFile(settings.TokenFile)
	case settings.RoleID != "":
		return &session{client: c, mount: cmp.Or(settings.AuthMount, "approle"), credentials: c.appRoleCredentials}
	case settings.AWSRole != "":
		return &session{client: c, mount: cmp.Or(settings.AuthMount, "aws"), credentials: c.awsCredentials}
	case os.Getenv(TokenVariable) != "":
		return tokenVariable{value: os.Getenv(TokenVariable)}
	}
	return userToken{}
}

// A tokenFile is read at each use, so that Vault Agent can keep it fresh.
type tokenFile string

func (f tokenFile) String() string { return "the token in " + string(f) }

func (f tokenFile) current(context.Context) (string, error) {
	return readCredential("token", string(f))
}

func (f tokenFile) replace(ctx context.Context, _ string, _ *StatusError) (string, error) {
	return f.current(ctx)
}

type tokenVariable struct{ value string }

func (tokenVariable) String() string { return "the token in " + TokenVariable }

func (v tokenVariable) current(context.Context) (string, error) {
	return cleanCredential("token", TokenVariable, []byte(v.value))
}

func (v tokenVariable) replace(_ context.Context, refused string, _ *StatusError) (string, error) {
	return refused, nil
}

// userToken is the token that `vault login` left.
type userToken struct{}

func (userToken) String() string { return "the token in ~/.vault-token" }

func (userToken) current(context.Context) (string, error) {
	none := fmt.Errorf("%w: there is no Vault token: set %s or run `vault login`; on a node, add token_file, role_id or aws_role to the store's address",
		ErrDenied, TokenVariable)
	home, err := os.UserHomeDir()
	if err != nil {
		return "", none
	}
	token, err := readCredential("token", filepath.Join(home, ".vault-token"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", none
	}
	return token, err
}

func (u userToken) replace(ctx context.Context, _ string, _ *StatusError) (string, error) {
	return u.current(ctx)
}

func readCredential(what, path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%w: reading the Vault %s: %w; put it there, for this user to read", ErrDenied, what, err)
	}
	return cleanCredential(what, path, text)
}

// cleanCredential returns the one word that text should be. No error quotes it.
func cleanCredential(what, source string, text []byte) (string, error) {
	word := string(bytes.TrimSpace(bytes.TrimPrefix(text, byteOrderMark)))
	notInWord := func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }
	if word == "" || strings.ContainsFunc(word, notInWord) {
		return "", fmt.Errorf("%w: %s must hold a Vault %s and nothing else", ErrDenied, source, what)
	}
	return word, nil
}
