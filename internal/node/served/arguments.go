package served

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// replacement is a kind of flag that puts another file in the place of one of ours.
type replacement struct {
	// component is empty if the flag means the same to every part of Kubernetes.
	component distro.Component
	flag      *regexp.Regexp
	part      Part
}

func flags(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }

var servingPair = flags("tls-cert-file|tls-private-key-file")

// replacements is read from the top, and the first row that fits counts.
var replacements = []replacement{
	{component: distro.EtcdMember, flag: flags("(peer-)?(client-)?(cert|key|trusted-ca)-file|(client|peer)-transport-security"), part: EtcdCertificates},
	{component: distro.APIServer, flag: flags("etcd-(ca|cert|key)file"), part: EtcdCertificates},
	{component: distro.APIServer, flag: servingPair, part: APICertificate},
	{component: distro.Kubelet, flag: servingPair, part: KubeletCertificate},
	{flag: servingPair, part: ComponentCertificates},
	{flag: flags("kubelet-client-(certificate|key)|(authentication-|authorization-)?kubeconfig"), part: ComponentCertificates},
	{flag: flags("service-account-(signing-|private-)?key-file|service-account-signing-endpoint"), part: ServiceKeys},
	{flag: flags("root-ca-file|kubelet-certificate-authority"), part: ServerCA},
	{flag: flags("client-ca-file"), part: ClientCA},
	{flag: flags("requestheader-client-ca-file|proxy-client-(cert|key)-file"), part: FrontProxy},
	{flag: flags("cluster-signing-([a-z-]{1,40}-)?(cert|key)-file"), part: ClusterSigning},
}

// namesMaterial matches the other flags that name a certificate or a key, such as
// oidc-ca-file. It is strict, because a name that it matches is printed.
var namesMaterial = regexp.MustCompile(`(?i)^[a-z0-9.-]{0,60}((ca|cert|key|crl)-?file|-ca|-cert-key|-certificate)$`)

// Configured is how a node's service is configured.
type Configured struct {
	Arguments []distro.Argument
	// Doubt says why the service may have further arguments. It is usually empty.
	Doubt string
	// OurFiles are kept current by k3spki or by the distribution. One that ends in
	// a slash stands for all in that directory.
	OurFiles []string
}

// Findings names each argument that has the service use a certificate or a key that is not ours.
func (c Configured) Findings() []Finding {
	var findings []Finding
	if c.Doubt != "" {
		findings = append(findings, unknownArguments(c.Doubt))
	}
	for _, argument := range c.Arguments {
		if argument.Computed {
			findings = append(findings, unknownArguments(argument.File+" works "+argument.Setting+" out at each start"))
		}
		if argument.Value == "" || c.isOurs(argument.Value) {
			continue
		}
		finding, found := judgeArgument(argument)
		if found && !slices.Contains(findings, finding) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// unknownArguments is only a warning, as tokens and handshakes still show what signs and serves.
func unknownArguments(reason string) Finding {
	return Finding{Kind: Added, Text: "the service's arguments are unchecked, and may name keys or certificates of your own: " + reason}
}

func (c Configured) isOurs(file string) bool {
	file = path.Clean(file)
	return slices.Contains(c.OurFiles, file) || slices.Contains(c.OurFiles, path.Dir(file)+"/")
}

func judgeArgument(argument distro.Argument) (Finding, bool) {
	where := argument.File + " sets " + argument.Name
	if argument.Setting != "" {
		where += " in " + argument.Setting
	}
	if part := replacedPart(argument); part != "" {
		text := fmt.Sprintf("%s, so the service uses a key or certificate that k3spki neither rotates nor renews", where)
		return Finding{Kind: Replaced, Part: part, Text: text}, true
	}
	namesFile := strings.Contains(argument.Value, "/") || argument.Component == distro.Itself
	if namesFile && namesMaterial.MatchString(argument.Name) {
		return Finding{Kind: Added, Text: where + ", a file that is not k3spki's and that it does not watch"}, true
	}
	return Finding{}, false
}

func replacedPart(argument distro.Argument) Part {
	if argument.Component == distro.Itself {
		return ""
	}
	for _, row := range replacements {
		fitsComponent := row.component == "" || row.component == argument.Component
		if fitsComponent && row.flag.MatchString(argument.Name) {
			return row.part
		}
	}
	return ""
}
