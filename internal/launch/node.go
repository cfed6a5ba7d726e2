// Package launch renders what a node is launched with: its user data and its IAM
// policy. Both follow from settings alone, so no rotation changes them.
package launch

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Format is a form of user data.
type Format string

// The formats.
const (
	CloudInit Format = "cloud-init"
	Shell     Format = "shell"
	K3os      Format = "k3os"
)

// Formats lists every Format.
func Formats() []Format { return []Format{CloudInit, Shell, K3os} }

// Node describes a group of like machines. Only the first three fields are required.
type Node struct {
	Cluster      string
	Role         identity.Role
	Distribution identity.Distribution
	// Format is K3os on k3os and CloudInit elsewhere, if empty.
	Format       Format
	JoinURL      string
	ElectFounder bool
	Certificates []string
	// Config is YAML for a drop-in of k3s or RKE2.
	Config string
	// Service is the one that waits for install, if not the distribution's own.
	Service     string
	InstallArgs []string

	Store      string
	NamePrefix string
	Region     string
	AccountID  string
	// KMSKeyID is a key's id or ARN, or an alias's name or ARN.
	KMSKeyID string
}

// FieldError is a setting that cannot be used.
type FieldError struct {
	// Field is the setting's name in snake case.
	Field string
	Err   error
}

func (e FieldError) Error() string { return e.Field + ": " + e.Err.Error() }
func (e FieldError) Unwrap() error { return e.Err }

// Check returns a FieldError for the first setting that is at fault. No error
// quotes a setting that may hold a secret.
func (n Node) Check() error {
	_, unknown := identity.ParseDistribution(string(n.Distribution))
	for _, check := range []FieldError{
		{"cluster", identity.ValidateName("cluster", n.Cluster)},
		{"distribution", unknown},
		{"role", n.checkRole()},
		{"format", n.checkFormat()},
		{"join_url", n.checkJoinURL()},
		{"elect_founder", n.checkElection()},
		{"certificates", n.checkCertificates()},
		{"config", n.checkConfig()},
		{"service", shaped(n.Service, `[A-Za-z0-9][A-Za-z0-9_-]{0,63}`, "a service's name, such as etcd, without .service")},
		{"install_args", n.checkInstallArgs()},
		{"store", checkLine(n.Store)},
		{"name_prefix", store.CheckName(n.prefix())},
		{"region", shaped(n.Region, `[a-z]+(-[a-z]+)+-[0-9]+`, "a region such as eu-west-1")},
		{"account_id", shaped(n.AccountID, `[0-9]{12}`, "an account's twelve digits")},
		{"kms_key_id", shaped(n.KMSKeyID, kmsKeyPattern, "a KMS key's id or ARN, or an alias such as alias/pki")},
	} {
		if check.Err != nil {
			return check
		}
	}
	return nil
}

func shaped(text, pattern, want string) error {
	if text != "" && !regexp.MustCompile(`^(?:`+pattern+`)$`).MatchString(text) {
		return fmt.Errorf("%.80q is not %s", text, want)
	}
	return nil
}

func checkLine(text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("it holds a line break or another character that is not text; take that out")
	}
	return nil
}

func (n Node) checkRole() error {
	if roles := n.Distribution.Roles(); !slices.Contains(roles, n.Role) {
		return fmt.Errorf("distribution %q has no role %.40q; use one of %v, or set distribution", n.Distribution, n.Role, roles)
	}
	return nil
}

func (n Node) checkFormat() error {
	switch {
	case n.Format != "" && !slices.Contains(Formats(), n.Format):
		return fmt.Errorf("%.40q is not one of %v", n.Format, Formats())
	case n.Format == K3os && n.Distribution != identity.K3os:
		return errors.New(`the k3os form is for distribution = "k3os"; set that, or choose another form`)
	case n.Format != "" && n.Format != K3os && n.Distribution == identity.K3os:
		return errors.New("k3os needs its own form of user data; leave format out")
	}
	return nil
}

func (n Node) checkJoinURL() error {
	if n.JoinURL == "" {
		if n.Distribution == identity.K0s && n.Role == identity.RoleAgent {
			return errors.New("a k0s worker's token holds the controllers' address, so it cannot join without one; set join_url, such as https://k0s.example.com")
		}
		return nil
	}
	parsed, err := url.Parse(n.JoinURL)
	switch {
	case n.Distribution == identity.Etcd:
		return errors.New("standalone etcd is joined through its own configuration; leave this out")
	case err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" ||
		parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "":
		return errors.New("it must look like https://HOST:PORT, with no password, path or query")
	}
	if port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "443"), 10, 16); err != nil || port == 0 {
		return errors.New("its port must be from 1 to 65535")
	}
	return checkLine(n.JoinURL)
}

func (n Node) checkElection() error {
	switch {
	case !n.ElectFounder:
		return nil
	case n.Role != identity.RoleServer || !k3s.Runs(n.Distribution):
		return errors.New("only the servers of k3s, RKE2 and k3os elect a founder; leave this out")
	case n.JoinURL == "":
		return errors.New("the servers that are not elected need an address to join; set join_url, usually to the load balancer")
	}
	return nil
}

func (n Node) checkCertificates() error {
	for _, name := range n.Certificates {
		if err := identity.ValidateName("certificate", name); err != nil {
			return err
		}
	}
	return n.Role.CheckCertificates(n.Certificates)
}

func (n Node) checkConfig() error {
	var settings map[string]any
	switch {
	case n.Config == "":
		return nil
	case !k3s.Runs(n.Distribution):
		return errors.New("only k3s, RKE2 and k3os take their configuration from here; put it in the image")
	case len(n.Config) > MaxUserData:
		return errTooLarge(len(n.Config))
	case !utf8.ValidString(n.Config) || strings.ContainsRune(n.Config, 0) || yaml.Unmarshal([]byte(n.Config), &settings) != nil:
		return errors.New("it is not a YAML map of flags; make it with yamlencode()")
	}
	for _, name := range []string{"token", "agent-token", "token-file", "agent-token-file"} {
		if _, set := settings[name]; set {
			return fmt.Errorf("it sets %s, but k3spki configures the tokens; take that out", name)
		}
	}
	const exposed = "its %s holds a secret, and anyone who may describe an instance can read user data; have the node fetch that itself"
	if k3s.HoldsPassword(fmt.Sprint(settings["datastore-endpoint"])) {
		return fmt.Errorf(exposed, "datastore-endpoint")
	}
	for _, flag := range k3s.CredentialFlags {
		if _, set := settings[flag.Name]; set {
			return fmt.Errorf(exposed, flag.Name)
		}
	}
	for _, name := range []string{"server", "cluster-init"} {
		if _, set := settings[name]; set && n.ElectFounder {
			return fmt.Errorf("it sets %s, which the election decides; take that out", name)
		}
	}
	if _, set := settings["server"]; set && n.JoinURL != "" {
		return errors.New("it sets server, which join_url would override; take that out")
	}
	return nil
}

// ownFlags maps the flags of install that bear on the policy to the settings behind them.
var ownFlags = map[string]string{
	"--cluster": "cluster", "--role": "role", "--join": "join_url", "--elect-founder": "elect_founder", "--certificate": "certificates",
	"--store": "the provider's store", "--name-prefix": "the provider's name_prefix", "--region": "region",
}

func (n Node) checkInstallArgs() error {
	for _, arg := range n.InstallArgs {
		flag, _, _ := strings.Cut(arg, "=")
		if setting, own := ownFlags[flag]; own {
			return fmt.Errorf("%s would not reach the policy from here; set %s instead", flag, setting)
		}
		if slices.Contains([]string{"--dry-run", "--help", "-h", "--root"}, flag) {
			return fmt.Errorf("with %s the service would start although nothing was installed; take it out", flag)
		}
		if strings.HasPrefix(flag, "-") && strings.Contains(flag, " ") {
			return errors.New(`each item is one argument; write a flag and its value as "--flag=value"`)
		}
		if err := checkLine(arg); err != nil {
			return err
		}
	}
	return nil
}
