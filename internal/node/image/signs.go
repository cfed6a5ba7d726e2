package image

import (
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// Signs is how to tell what one distribution has left behind.
type Signs struct {
	// Findings has what the distribution's own settings give away.
	Findings []Finding

	// DataDirs are its usual and configured data directories. A directory that
	// holds one of the DataDirMarkers is one that was moved or copied.
	DataDirs       []string
	DataDirMarkers []string
	// Datastores are directories below a data directory that count even when empty.
	Datastores []string
	// Programs match the paths below a data directory that hold binaries, images
	// and charts. These are passed over.
	Programs []*regexp.Regexp

	// Paths match the absolute paths of files that count whatever they hold, and
	// DataPaths match paths below a data directory.
	Paths, DataPaths []Sign
	// Placeholders are files that do not count while they are empty.
	Placeholders []string

	// Places match the absolute paths at which any private key or token is a cluster's.
	Places []*regexp.Regexp
	// Content is looked for in those places and in data directories. What cannot
	// be mistaken is also looked for wherever builds leave things.
	Content, Unmistakable []Sign
}

// Unfollowed returns a finding for a service whose flags cannot all be known, and none for any other.
func Unfollowed(command distro.Command) []Finding {
	if command.Doubt == "" || command.File == "" {
		return nil
	}
	what := "not checked: " + command.Doubt + "; make sure that it holds no token, and pass over it with --allow"
	return []Finding{{Path: command.File, What: what}}
}

// Sign recognises one kind of leftover in a path or in a file's content.
type Sign struct {
	What    string
	Matches func(string) bool
}

// Pattern returns the Sign that a regular expression is.
func Pattern(what, expression string) Sign {
	return Sign{What: what, Matches: regexp.MustCompile(expression).MatchString}
}

// PasswordIn returns the Sign of a datastore's password in the settings that expression finds.
func PasswordIn(expression string) Sign {
	setting := regexp.MustCompile(expression)
	return Sign{What: "datastore password", Matches: func(text string) bool {
		return slices.ContainsFunc(setting.FindAllString(text, -1), distro.HoldsPassword)
	}}
}

// match says what the first of signs finds in text, or returns "".
func match(signs []Sign, text string) string {
	for _, sign := range signs {
		if sign.Matches(text) {
			return sign.What
		}
	}
	return ""
}

func matchesAny(patterns []*regexp.Regexp, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(text) })
}

func (s *Signs) add(other Signs) {
	s.Findings = append(s.Findings, other.Findings...)
	s.DataDirs = append(s.DataDirs, other.DataDirs...)
	s.DataDirMarkers = append(s.DataDirMarkers, other.DataDirMarkers...)
	s.Datastores = append(s.Datastores, other.Datastores...)
	s.Programs = append(s.Programs, other.Programs...)
	s.Paths = append(s.Paths, other.Paths...)
	s.DataPaths = append(s.DataPaths, other.DataPaths...)
	s.Placeholders = append(s.Placeholders, other.Placeholders...)
	s.Places = append(s.Places, other.Places...)
	s.Content = append(s.Content, other.Content...)
	s.Unmistakable = append(s.Unmistakable, other.Unmistakable...)
}

// buildPlaces is where builds leave things.
var buildPlaces = regexp.MustCompile(`^/(etc|root|home|tmp|opt|srv|mnt|var/(tmp|log|lib/cloud))/`)

// commonSigns are those of k3spki's own files, and of Kubernetes under any distribution.
func commonSigns() Signs {
	storedKind := regexp.MustCompile(`"kind":\s*"(roots|ca|service-keys|server-token|agent-token|certificates/[^"]+)"`)
	kubeconfigKey := regexp.MustCompile(`(?m)^\s*"?client-key-data"?:\s*"?LS0t`)
	return Signs{
		Paths: []Sign{
			Pattern("token", `/k3spki/(agent-)?token$`),
			Pattern("record of an earlier install", `^/var/lib/k3spki/[^/]+\.json$`),
		},
		Places: []*regexp.Regexp{regexp.MustCompile(`^/(etc/kubernetes|var/lib/k3spki|var/lib/kubelet/pki)/`)},
		Content: []Sign{
			Pattern("private key", `-----BEGIN [A-Z ]*PRIVATE KEY-----`),
			Pattern("token", `(?m)^\s*(token|token-secret):[ \t]*["']?[\w+/]`),
		},
		// The plain search comes first, as it is much faster.
		Unmistakable: []Sign{
			{What: "copy of a stored secret", Matches: func(text string) bool {
				return strings.Contains(text, `"lineage"`) && storedKind.MatchString(text)
			}},
			{What: "kubeconfig with a key", Matches: func(text string) bool {
				return strings.Contains(text, "client-key-data") && kubeconfigKey.MatchString(text)
			}},
		},
	}
}
