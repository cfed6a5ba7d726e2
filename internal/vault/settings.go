package vault

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Vault's own variables, as its command line reads them.
const (
	AddressVariable   = "VAULT_ADDR"
	TokenVariable     = "VAULT_TOKEN"
	NamespaceVariable = "VAULT_NAMESPACE"
	CACertVariable    = "VAULT_CACERT"
)

// Settings say where Vault is and how to log in. None is a secret, so they may
// be in arguments, user data and state. With no login among them, the token
// comes from VAULT_TOKEN or ~/.vault-token.
type Settings struct {
	// Address is Vault's URL. There is no default.
	Address   string
	Namespace string
	// CACert is a file of CAs to trust in place of the system's.
	CACert string

	// TokenFile is a file with a token, which is read at each use.
	TokenFile string

	// RoleID and SecretIDFile log in by AppRole.
	RoleID       string
	SecretIDFile string

	// AWSRole is a role of Vault's AWS login, to take with this process's AWS credentials.
	AWSRole string
	// AWSRegion is Vault's sts_region, if that is set.
	AWSRegion string
	// AWSServerID is Vault's iam_server_id_header_value, if that is set.
	AWSServerID string

	// AuthMount is where the login is mounted, if not at "approle" or "aws".
	AuthMount string
}

// fields gives each setting its name in a query.
func (s *Settings) fields() map[string]*string {
	return map[string]*string{
		"address":        &s.Address,
		"namespace":      &s.Namespace,
		"ca_cert":        &s.CACert,
		"token_file":     &s.TokenFile,
		"role_id":        &s.RoleID,
		"secret_id_file": &s.SecretIDFile,
		"aws_role":       &s.AWSRole,
		"aws_region":     &s.AWSRegion,
		"aws_server_id":  &s.AWSServerID,
		"auth_mount":     &s.AuthMount,
	}
}

// ParseQuery reads settings such as "address=https://vault:8200&aws_role=node".
// Its errors quote no value, in case someone has put a secret there.
func ParseQuery(query string) (Settings, error) {
	var s Settings
	fields := s.fields()
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		name, escaped, _ := strings.Cut(pair, "=")
		field, known := fields[name]
		switch {
		case name == "token", name == "secret_id":
			return Settings{}, fmt.Errorf("%s is a secret, and an address is not kept secret: put it in a file, and set %s_file", name, name)
		case !known:
			return Settings{}, fmt.Errorf("a setting is unknown: use NAME=VALUE with %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case *field != "":
			return Settings{}, fmt.Errorf("%s is set twice", name)
		}
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return Settings{}, fmt.Errorf("%s has a stray %%: write it as %%25", name)
		}
		if value == "" {
			return Settings{}, fmt.Errorf("%s is empty: give it a value, or leave it out", name)
		}
		*field = value
	}
	return s, s.Check()
}

// queryEscaper escapes no more than ParseQuery needs, so that a query stays legible.
var queryEscaper = strings.NewReplacer("%", "%25", "&", "%26", " ", "%20")

// Query is the reverse of ParseQuery.
func (s Settings) Query() string {
	var pairs []string
	for name, field := range s.fields() {
		if *field != "" {
			pairs = append(pairs, name+"="+queryEscaper.Replace(*field))
		}
	}
	slices.Sort(pairs)
	return strings.Join(pairs, "&")
}

// WithVariables takes from Vault's variables what is not set already.
func (s Settings) WithVariables(getenv func(string) string) Settings {
	s.Address = cmp.Or(s.Address, strings.TrimSpace(getenv(AddressVariable)))
	s.Namespace = cmp.Or(s.Namespace, strings.TrimSpace(getenv(NamespaceVariable)))
	s.CACert = cmp.Or(s.CACert, getenv(CACertVariable))
	return s
}

// Absolute makes the files' paths independent of the working directory.
func (s Settings) Absolute() (Settings, error) {
	for _, path := range []*string{&s.CACert, &s.TokenFile, &s.SecretIDFile} {
		if *path == "" {
			continue
		}
		absolute, err := filepath.Abs(*path)
		if err != nil {
			return Settings{}, err
		}
		*path = absolute
	}
	return s, nil
}

// HasLogin reports whether the settings name a login.
func (s Settings) HasLogin() bool {
	return s.TokenFile != "" || s.RoleID != "" || s.AWSRole != ""
}

// Check accepts settings that agree with each other. The address may be empty.
func (s Settings) Check() error {
	for name, field := range s.fields() {
		if strings.ContainsFunc(*field, unicode.IsControl) {
			return fmt.Errorf("%s has a line break or another control character: take it out", name)
		}
	}
	for _, path := range []string{s.CACert, s.TokenFile, s.SecretIDFile} {
		if strings.HasPrefix(path, "~") {
			return errors.New("a file's path starts with ~, which nothing expands there: write it in full")
		}
	}
	return cmp.Or(s.checkAddress(), s.checkLogin())
}

func (s Settings) checkAddress() error {
	if s.Address == "" {
		return nil
	}
	parsed, err := url.Parse(s.Address)
	if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return fmt.Errorf("the address of Vault is not a URL such as https://vault.example.com:8200: check %s, or address=", AddressVariable)
	}
	if parsed.User != nil || strings.ContainsAny(s.Address, "?#") {
		return fmt.Errorf("the address of Vault has a user, a query or a fragment: take it out of %s, or of address=", AddressVariable)
	}
	return nil
}

func (s Settings) checkLogin() error {
	logins := slices.DeleteFunc([]string{s.TokenFile, s.RoleID, s.AWSRole}, func(value string) bool { return value == "" })
	hasAWSOptions := s.AWSRegion != "" || s.AWSServerID != ""
	switch {
	case len(logins) > 1:
		return errors.New("token_file, role_id and aws_role are each a login: keep one")
	case (s.RoleID == "") != (s.SecretIDFile == ""):
		return errors.New("an AppRole login needs both role_id and secret_id_file")
	case hasAWSOptions && s.AWSRole == "":
		return errors.New("aws_region and aws_server_id need aws_role")
	case s.AuthMount == "":
		return nil
	case s.RoleID == "" && s.AWSRole == "":
		return errors.New("auth_mount needs role_id or aws_role")
	}
	return CheckMount(s.AuthMount)
}
