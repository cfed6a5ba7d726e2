package distro

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// IsServerURL reports whether address is an HTTPS host, with no user, path or query.
func IsServerURL(address *url.URL) bool {
	isHost := address.Scheme == "https" && address.Hostname() != ""
	hasPath := strings.Trim(address.Path, "/") != ""
	hasQuery := address.RawQuery != "" || address.Fragment != ""
	return isHost && address.User == nil && !hasPath && !hasQuery
}

// ParseServerURL checks the address of a server, and returns it without a trailing slash.
func ParseServerURL(text string) (string, error) {
	address, err := url.Parse(text)
	if err != nil || !IsServerURL(address) {
		return "", errors.New("a server's address has the form https://HOST:PORT, with no user, path or query")
	}
	return "https://" + address.Host, nil
}

var passwordInEndpoint = regexp.MustCompile(`://[^/@:]*:[^@]+@|password=`)

// HoldsPassword reports whether the address of a datastore has a password in it.
func HoldsPassword(endpoint string) bool { return passwordInEndpoint.MatchString(endpoint) }
