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

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// The forms of AWS's names, and how an error describes each.
const (
	regionPattern  = `[a-z]+(-[a-z]+)+-[0-9]+`
	accountPattern = `[0-9]{12}`

	aRegion   = "a region such as eu-west-1"
	anAccount = "an account's twelve digits"
	aKey      = "a KMS key's id or ARN, or an alias such as alias/pki"
)

// Check returns a FieldError for the first setting that is at fault. No error
// quotes a setting that may hold a secret.
func (n Node) Check() error {
	_, distributionErr := identity.ParseDistribution(string(n.Distribution))
	checks := []FieldError{
		{Field: "cluster", Err: identity.ValidateName("cluster", n.Cluster)},
		{Field: "distribution", Err: distributionErr},
		{Field: "role", Err: n.checkRole()},
		{Field: "format", Err: n.checkFormat()},
		{Field: "join_url", Err: n.checkJoinURL()},
		{Field: "elect_founder", Err: n.checkElection()},
		{Field: "certificates", Err: n.checkCertificates()},
		{Field: "health_port", Err: n.checkHealthPort()},
		{Field: "autoscaling", Err: n.checkAutoscaling()},
		{Field: "config", Err: n.checkConfig()},
		{Field: "service", Err: checkPattern(n.Service, `[A-Za-z0-9][A-Za-z0-9_-]{0,63}`, "a service's name, such as etcd, without .service")},
		{Field: "install_args", Err: n.checkInstallArgs()},
		{Field: "user_data_version", Err: n.checkVersion()},
		{Field: "store", Err: checkLine(n.Store)},
		{Field: "vault", Err: n.checkVault()},
		{Field: "name_prefix", Err: store.CheckName(n.prefix())},
		{Field: "region", Err: checkPattern(n.Region, regionPattern, aRegion)},
		{Field: "replica_regions", Err: checkEach(n.ReplicaRegions, regionPattern, aRegion)},
		{Field: "account_id", Err: checkPattern(n.AccountID, accountPattern, anAccount)},
		{Field: "kms_key_id", Err: checkPattern(n.KMSKeyID, kmsKeyPattern, aKey)},
		{Field: "other_kms_key_ids", Err: checkEach(n.OtherKMSKeyIDs, kmsKeyPattern, aKey)},
	}
	for _, check := range checks {
		if check.Err != nil {
			return check
		}
	}
	return nil
}

// checkPattern passes text that is empty, or that matches pattern as a whole.
func checkPattern(text, pattern, want string) error {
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
	own := Format(n.spec().Launch.OwnFormat)
	switch {
	case n.Format == "" || n.Format == own:
		return nil
	case !slices.Contains(Formats(), n.Format):
		return fmt.Errorf("%.40q is not one of %v", n.Format, Formats())
	case own != "":
		return fmt.Errorf("%s needs its own form of user data; leave format out", n.Distribution)
	case n.Format != CloudInit && n.Format != Shell:
		return fmt.Errorf("the %s form is for distribution = %[1]q; set that, or choose another form", n.Format)
	}
	return nil
}

func (n Node) checkJoinURL() error {
	if check := n.spec().Launch.CheckJoin; check != nil {
		if err := check(n.settings()); err != nil {
			return err
		}
	}
	if n.JoinURL == "" {
		return nil
	}
	parsed, err := url.Parse(n.JoinURL)
	if err != nil || !distro.IsServerURL(parsed) {
		return errors.New("it must look like https://HOST:PORT, with no password, path or query")
	}
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "443"), 10, 16)
	if err != nil || port == 0 {
		return errors.New("its port must be from 1 to 65535")
	}
	return checkLine(n.JoinURL)
}

func (n Node) checkElection() error {
	switch {
	case !n.ElectFounder:
		return nil
	case n.Role != identity.RoleServer || !n.spec().Launch.ElectsFounder:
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
	launch := n.spec().Launch
	switch {
	case n.Config == "":
		return nil
	case launch.ConfigFile == "":
		return errors.New("only k3s, RKE2 and k3os take their configuration from here; put it in the image")
	case len(n.Config) > MaxUserData:
		return errTooLarge(len(n.Config))
	case launch.CheckConfig != nil:
		return launch.CheckConfig(n.settings())
	}
	return nil
}

// settingsByFlag has the flags of install that bear on the policy, each with the setting to use in its place.
var settingsByFlag = map[string]string{
	"--cluster":       "cluster",
	"--role":          "role",
	"--join":          "join_url",
	"--elect-founder": "elect_founder",
	"--report":        "report",
	"--autoscaling":   "autoscaling",
	"--certificate":   "certificates",
	"--store":         "the provider's store",
	"--name-prefix":   "the provider's name_prefix",
	"--region":        "region",
}

func (n Node) checkInstallArgs() error {
	for _, arg := range n.InstallArgs {
		flag, _, _ := strings.Cut(arg, "=")
		if setting, found := settingsByFlag[flag]; found {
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
