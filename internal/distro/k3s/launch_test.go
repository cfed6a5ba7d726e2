package k3s_test

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

func TestUserDataTakesNoSecretUnderAnyName(t *testing.T) {
	check := k3s.Spec(identity.K3s).Launch.CheckConfig
	for config, flag := range map[string]string{
		"t: marker":                                   "token",
		"token+: marker":                              "token",
		"t+: [marker]":                                "token",
		"--token: marker":                             "token",
		"token=marker:":                               "token",
		"<<: {token: marker}":                         "token",
		"a: b\n---\ntoken: marker":                    "token",
		"agent-token-file+: /marker":                  "agent-token-file",
		"cluster-secret: marker":                      "cluster-secret",
		"vpn-auth+: marker":                           "vpn-auth",
		"s: https://marker":                           "server",
		"datastore-endpoint+: postgres://u:marker@db": "datastore-endpoint",
		"etcd-s3-proxy: http://u:marker@proxy":        "etcd-s3-proxy",
	} {
		err := check(distro.LaunchSettings{Config: config, JoinURL: "https://api"})
		if err == nil || !strings.Contains(err.Error(), " "+flag) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%q: %v", config, err)
		}
	}
	if err := check(distro.LaunchSettings{Config: "datastore-endpoint+: https://db\nvpn-auth-file: /key\ntls-san+: [a]"}); err != nil {
		t.Error(err)
	}
}
