package open

import (
	"strings"
	"testing"
)

const recordedVault = "vault:kv?address=https://a&ca_cert=/ca&token_file=/token"

func setVaultVariables(t *testing.T, address, token string) {
	t.Setenv("VAULT_ADDR", address)
	t.Setenv("VAULT_TOKEN", token)
	t.Setenv("VAULT_NAMESPACE", "")
	t.Setenv("VAULT_CACERT", "")
}

func TestResolve(t *testing.T) {
	for name, c := range map[string]struct{ given, variable, recorded, want string }{
		"the variable is recorded":       {"vault:kv/", "https://a", "", "vault:kv?address=https://a"},
		"the record beats the variable":  {"", "https://b", recordedVault, recordedVault},
		"the mount alone keeps the rest": {"vault:kv", "", recordedVault, recordedVault},
		"so does the same server":        {"vault:kv", "https://a/", recordedVault, recordedVault},
		"a login replaces the login":     {"vault:kv?aws_role=r", "", recordedVault, "vault:kv?address=https://a&aws_role=r&ca_cert=/ca"},
		"another server gets no token":   {"vault:kv", "https://b", recordedVault, "vault:kv?address=https://b"},
		"nor does another mount":         {"vault:other", "https://a", recordedVault, "vault:other?address=https://a"},
		"a bad variable is not recorded": {"vault:kv", "https://me:sesame@a", "", "vault:kv"},
		"another store is left alone":    {"file:/pki", "https://a", recordedVault, "file:/pki"},
		"and so is the default":          {"", "https://a", "", ""},
	} {
		setVaultVariables(t, c.variable, "")
		if got := Resolve(c.given, c.recorded); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnOperatorsTokenBeatsOnlyARecordedLogin(t *testing.T) {
	for _, c := range []struct{ token, given, want string }{
		{"", "", recordedVault},
		{"mine", "", "vault:kv?address=https://a&ca_cert=/ca"},
		{"mine", "vault:kv?token_file=/token", recordedVault},
	} {
		setVaultVariables(t, "", c.token)
		if got := PreferOwnToken(recordedVault, c.given); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestARefusedAddressIsNotQuotedWhole(t *testing.T) {
	for _, spec := range []string{"vault:kv?token=sesame", "vault?token=sesame", "Vault:kv?token=sesame"} {
		if _, err := Absolute(spec); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gave %v", spec, err)
		}
	}
}
