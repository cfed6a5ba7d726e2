package gate

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/envfile"
)

// SettingsPath is the file of variables for k3spki's own services.
const SettingsPath = "/etc/default/k3spki"

// Variables are settings of the environment. An empty one is not set.
type Variables map[string]string

// ReadSettings reads a file of variables, which may be absent.
func ReadSettings(path string) (Variables, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return Variables{}, nil
	}
	return envfile.Parse(string(text)), err
}

// Export puts the variables in this process's environment, where the AWS SDK reads them.
func (v Variables) Export() {
	for name, value := range v {
		if value == "" {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, value) // it refuses only a NUL, which no process could be given
		}
	}
}

// Names lists the variables that are set.
func (v Variables) Names() string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(v)), func(name string) bool { return v[name] == "" })
	return strings.Join(names, ", ")
}

// principalVariables decide as whom, and in which region, the AWS SDK calls. k3s
// has some of them for its snapshots on S3.
var principalVariables = []string{
	"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN",
	"AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE",
	"AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_REGION", "AWS_DEFAULT_REGION",
}

// ManagerVariables returns what systemd gives every service, and nothing without systemd.
func ManagerVariables(ctx context.Context) Variables {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil
	}
	return envfile.Parse(systemctl(ctx, "show-environment"))
}

// SplitPrincipal finds the AWS variables that this process has from the gated
// service. It returns their values, and those that k3spki's own services have
// instead. Both are empty if there is no difference.
func SplitPrincipal(getenv func(string) string, manager, settings Variables) (service, own Variables) {
	service = Variables{}
	own = Variables{}
	for _, name := range principalVariables {
		_, inSettings := settings[name]
		if !inSettings && getenv(name) != manager[name] {
			service[name] = getenv(name)
			own[name] = manager[name]
		}
	}
	return service, own
}
