package image

import (
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
)

// dataDirMarkers give away a data directory that was moved or copied.
var dataDirMarkers = []string{
	"server/tls/server-ca.key", "server/cred/passwd", "server/db/state.db", "server/db/etcd", "server/node-token",
	"agent/client-kubelet.key", "pki/sa.key", "kubelet/pki",
}

// secretFlags are the settings of k3s and RKE2 whose every value is a secret.
var secretFlags = append([]struct{ Name, What string }{{"token", "token"}, {"agent-token", "token"}, {"cluster-secret", "token"}}, k3s.CredentialFlags...)

type sign struct {
	pattern *regexp.Regexp
	what    string
}

func when(pattern, what string) sign { return sign{regexp.MustCompile(pattern), what} }

// absoluteNames are leftovers whatever they hold.
var absoluteNames = []sign{
	when(`/etc/rancher/node/password$`, "node password"),
	when(`/k3spki/(agent-)?token$`, "token"),
	when(`^/var/lib/k3spki/[^/]+\.json$`, "record of an earlier install"),
}

// dataNames are the same, below a data directory.
var dataNames = []sign{
	when(`^server/(node-|agent-)?token$`, "token"),
	when(`^server/cred/passwd$`, "tokens"),
	when(`^server/cred/node-passwd$|^agent/node-password\.txt$`, "node password"),
	when(`^server/cred/(ipsec\.psk|encryption-config\.json)$`, "encryption key"),
	when(`^db/state\.db`, "datastore"),
	// An agent that has this counts as joined.
	when(`^agent/client-kubelet\.crt$`, "node certificate"),
}

var (
	// programs matches what a data directory holds of binaries, images and charts.
	programs = regexp.MustCompile(`^(data|bin|images|containerd|agent/(containerd|images)|server/static)/`)
	// clusterPlaces is where any private key or token is a cluster's.
	clusterPlaces = regexp.MustCompile(`^/(etc/(rancher|k0s|kubernetes|etcd|ssl/etcd|calico|cilium)|var/lib/(k3spki|kubelet/pki|rancher/k3os))/|^/k3os/system/config\.yaml$` +
		`|/((server|client|request-header|peer)-ca|service\.current)\.key$`)
	// leftoverPlaces is where builds leave things. Only what cannot be mistaken counts there.
	leftoverPlaces = regexp.MustCompile(`^/(etc|root|home|tmp|opt|srv|mnt|var/(tmp|log|lib/cloud))/`)
)

var (
	secureToken   = regexp.MustCompile(`K10[0-9a-f]{64}::[\w.-]+`)
	storedRecord  = regexp.MustCompile(`"kind":\s*"(roots|ca|service-keys|server-token|agent-token|certificates/[^"]+)"`)
	kubeconfigKey = regexp.MustCompile(`(?m)^\s*"?client-key-data"?:\s*"?LS0t`)
	privateKey    = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----`)
	tokenSetting  = regexp.MustCompile(`(?m)^\s*(token|token-secret):[ \t]*["']?[\w+/]`)
	// datastoreSetting is k0s's dataSource, or an item of k3os's k3s_args with the line after it.
	datastoreSetting = regexp.MustCompile(`(?m)^[^#\n]*(\bdataSource:|--datastore-endpoint["']?(\s*\n)?).*`)
	s3Argument       = regexp.MustCompile(`(?m)^[^#\n]*--etcd-s3-(secret-key|session-token)["'=,\s-]+[\w+/]`)
	// k0s's join token is gzip in base64.
	k0sToken = regexp.MustCompile(`^\s*H4sI[A-Za-z0-9+/=\s]{200,}$`)
)

func byName(signs []sign, name string) string {
	for _, s := range signs {
		if s.pattern.MatchString(name) {
			return s.what
		}
	}
	return ""
}

// byContent says what a file holds, or "". ours is set in a cluster's own directories.
func byContent(text string, ours bool) string {
	switch {
	case strings.Contains(text, `"lineage"`) && storedRecord.MatchString(text):
		return "copy of a stored secret"
	case secureToken.MatchString(text):
		return "token"
	case strings.Contains(text, "client-key-data") && kubeconfigKey.MatchString(text):
		return "kubeconfig with a key"
	case !ours:
		return ""
	case privateKey.MatchString(text):
		return "private key"
	case tokenSetting.MatchString(text), k0sToken.MatchString(text):
		return "token"
	case slices.ContainsFunc(datastoreSetting.FindAllString(text, -1), k3s.HoldsPassword):
		return "datastore password"
	case s3Argument.MatchString(text):
		return "S3 credential"
	}
	return ""
}
