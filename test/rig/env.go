package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// nowhere is a loopback port that nothing listens on.
const nowhere = "http://127.0.0.1:1"

// Env returns an environment for a child process that holds nothing of the
// user's but PATH and TMPDIR. It has an empty home and dummy AWS credentials.
// The AWS endpoint, Vault and the HTTP proxies are a closed loopback port, so
// a request for anything but loopback fails at once.
//
// Each extra is NAME=VALUE and overrides a default, as os/exec keeps the last.
func Env(t testing.TB, extra ...string) []string {
	t.Helper()
	return EnvAt(t.TempDir(), extra...)
}

// EnvAt is [Env] with a given home directory.
func EnvAt(home string, extra ...string) []string {
	return append([]string{
		"PATH=" + os.Getenv("PATH"),
		"TMPDIR=" + os.TempDir(),
		"HOME=" + home,
		"LC_ALL=C",
		"AWS_ACCESS_KEY_ID=testing",
		"AWS_SECRET_ACCESS_KEY=testing",
		"AWS_REGION=us-east-1",
		"AWS_DEFAULT_REGION=us-east-1",
		"AWS_ENDPOINT_URL=" + nowhere,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + filepath.Join(home, ".aws", "config"),
		"AWS_SHARED_CREDENTIALS_FILE=" + filepath.Join(home, ".aws", "credentials"),
		"VAULT_ADDR=" + nowhere,
		"CHECKPOINT_DISABLE=1",
		"HTTP_PROXY=" + nowhere,
		"HTTPS_PROXY=" + nowhere,
		"NO_PROXY=localhost,127.0.0.0/8,::1",
	}, extra...)
}
