package vault

import (
	"strings"
	"testing"
)

func TestAQueryIsReadInAnyOrder(t *testing.T) {
	want := Settings{Address: "https://vault:8200", RoleID: "a+b", SecretIDFile: "/etc/my id&more"}
	for _, query := range []string{
		"address=https://vault:8200&role_id=a+b&secret_id_file=/etc/my%20id%26more",
		"&secret_id_file=/etc/my id%26more&&role_id=a%2Bb&address=https%3A%2F%2Fvault%3A8200&",
	} {
		got, err := ParseQuery(query)
		if err != nil || got != want {
			t.Errorf("%s gave %+v, %v", query, got, err)
		}
	}
}

func TestABadQueryIsRefusedWithoutQuotingIt(t *testing.T) {
	for query, phrase := range map[string]string{
		"token=sesame":                       "set token_file",
		"role_id=a&secret_id=sesame":         "set secret_id_file",
		"sesame":                             "a setting is unknown",
		"namespace=a&namespace=sesame":       "set twice",
		"namespace=":                         "is empty",
		"namespace=sesame%":                  "stray %",
		"namespace=sesame%0A":                "control character",
		"address=sesame:8200":                "not a URL",
		"address=https://me:sesame@vault":    "has a user",
		"token_file=~/sesame":                "write it in full",
		"token_file=/sesame&aws_role=a":      "keep one",
		"role_id=sesame":                     "needs both",
		"aws_region=eu-west-1":               "need aws_role",
		"token_file=/a&auth_mount=b":         "auth_mount needs",
		"aws_role=a&auth_mount=../../sesame": "a mount is a path",
	} {
		_, err := ParseQuery(query)
		if err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, want an error that says %q and quotes no value", query, err, phrase)
		}
	}
}

func TestSettingsWinOverVariables(t *testing.T) {
	variables := map[string]string{AddressVariable: "https://other", NamespaceVariable: "team\r", CACertVariable: "/ca.crt"}
	got := Settings{Address: "https://own"}.WithVariables(func(name string) string { return variables[name] })
	if want := (Settings{Address: "https://own", Namespace: "team", CACert: "/ca.crt"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzParseQuery(f *testing.F) {
	for _, seed := range []string{"", "address=https://v:1/&namespace=a/b", "token_file=a%20%25%26b", "aws_role=a=b&auth_mount=c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		settings, err := ParseQuery(query)
		if err != nil {
			return
		}
		again, err := ParseQuery(settings.Query())
		if err != nil || again != settings {
			t.Errorf("%+v came back as %+v, %v", settings, again, err)
		}
	})
}
