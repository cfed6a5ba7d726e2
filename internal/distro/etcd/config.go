package etcd

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// Config is what a service's etcd is told about TLS and where to listen.
type Config struct {
	// CAFiles has the absolute paths of the bundles that it trusts.
	CAFiles []string
	// Files has each setting that names a certificate or a key, with its absolute path.
	Files []distro.Argument
	// ClientURLs and PeerURLs are those that use TLS, as this host reaches them.
	ClientURLs, PeerURLs []string
	// Doubt says why there may be more than this, without a word of the command.
	Doubt string
}

// settings has the options that matter here, as etcd's configuration file has them.
// See configYAML in etcd-io/etcd, server/embed/config.go.
type settings struct {
	ClientURLs     string   `yaml:"listen-client-urls"`
	ClientHTTPURLs string   `yaml:"listen-client-http-urls"`
	PeerURLs       string   `yaml:"listen-peer-urls"`
	Client         security `yaml:"client-transport-security"`
	Peer           security `yaml:"peer-transport-security"`
}

type security struct {
	CAFile         string `yaml:"trusted-ca-file"`
	CertFile       string `yaml:"cert-file"`
	KeyFile        string `yaml:"key-file"`
	ClientCertFile string `yaml:"client-cert-file"`
	ClientKeyFile  string `yaml:"client-key-file"`
}

// fileOptions name a certificate or a key. Each has a twin that begins with "peer-".
var fileOptions = []string{"trusted-ca-file", "cert-file", "key-file", "client-cert-file", "client-key-file"}

// files returns what one section of a configuration file names.
func (s security) files(command distro.Command, file, section string) []distro.Argument {
	var files []distro.Argument
	// These are in the order of fileOptions.
	for i, value := range []string{s.CAFile, s.CertFile, s.KeyFile, s.ClientCertFile, s.ClientKeyFile} {
		if value != "" {
			files = append(files, distro.Argument{Component: distro.EtcdMember, Name: fileOptions[i], Value: command.Path(value), Setting: section, File: file})
		}
	}
	return files
}

// givenFiles returns what a service's flags and variables name.
func givenFiles(command distro.Command) []distro.Argument {
	var files []distro.Argument
	for _, prefix := range []string{"", "peer-"} {
		for _, option := range fileOptions {
			name := prefix + option
			setting := lookUp(command, name)
			file := distro.Argument{Component: distro.EtcdMember, Name: name, Value: command.Path(setting.Value), File: setting.File, Computed: setting.Computed}
			if isVariable := setting.Name != name; isVariable || setting.Computed {
				file.Setting = setting.Name
			}
			if file.Value != "" || file.Computed {
				files = append(files, file)
			}
		}
	}
	return files
}

// lookUp returns an option's flag, or else its variable.
func lookUp(command distro.Command, name string) distro.Setting {
	if flag, given := command.Flag(name); given {
		return flag
	}
	return command.Variable("ETCD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}

// ReadConfig reads a service's flags and variables or, in their place, the file
// that they name. See parse in etcd-io/etcd, server/etcdmain/config.go.
func ReadConfig(disk distro.Disk, command distro.Command) Config {
	config := Config{Doubt: command.Doubt}
	option := func(name string) string {
		setting := lookUp(command, name)
		if setting.Computed {
			config.Doubt = fmt.Sprintf("its %s is only worked out when it starts", name)
		}
		return setting.Value
	}
	var read settings
	if file := command.Path(option("config-file")); file != "" {
		text, err := disk.Read(file)
		if err != nil || yaml.Unmarshal([]byte(text), &read) != nil {
			return Config{Doubt: "its configuration file cannot be read"}
		}
		config.Files = slices.Concat(
			read.Client.files(command, file, "client-transport-security"),
			read.Peer.files(command, file, "peer-transport-security"),
		)
	} else {
		config.Files = givenFiles(command)
		read = settings{
			ClientURLs:     option("listen-client-urls"),
			ClientHTTPURLs: option("listen-client-http-urls"),
			PeerURLs:       option("listen-peer-urls"),
			Client:         security{CAFile: option("trusted-ca-file")},
			Peer:           security{CAFile: option("peer-trusted-ca-file")},
		}
	}
	for _, file := range []string{read.Client.CAFile, read.Peer.CAFile} {
		if file != "" {
			config.CAFiles = append(config.CAFiles, command.Path(file))
		}
	}
	// The JSON gateway is at the HTTP URLs, where those are set apart.
	config.ClientURLs = slices.Concat(localURLs(read.ClientHTTPURLs), localURLs(read.ClientURLs))
	config.PeerURLs = localURLs(read.PeerURLs)
	return config
}

// localURLs returns those of a list that use TLS. One at 127.0.0.1 goes first,
// as every certificate that k3spki issues has that address.
func localURLs(list string) []string {
	const loopback = "127.0.0.1"
	var local, others []string
	for entry := range strings.SplitSeq(list, ",") {
		parsed, err := url.Parse(strings.TrimSpace(entry))
		if err != nil || parsed.Scheme != "https" {
			continue
		}
		host := cmp.Or(parsed.Hostname(), loopback)
		if host == "localhost" || net.ParseIP(host).IsUnspecified() {
			host = loopback
		}
		address := "https://" + net.JoinHostPort(host, parsed.Port())
		switch {
		case ValidateEndpoint(address) != nil:
		case host == loopback:
			local = append(local, address)
		default:
			others = append(others, address)
		}
	}
	return append(local, others...)
}

// Endpoint returns where the member shows its CAs in a handshake, or "". A peer
// URL does for that, although nothing else can be asked there.
func (c Config) Endpoint() string {
	return cmp.Or(slices.Concat(c.ClientURLs, c.PeerURLs)...)
}

// ListensAt reports whether endpoint is one of the member's client URLs.
func (c Config) ListensAt(endpoint string) bool {
	return slices.ContainsFunc(localURLs(endpoint), func(url string) bool { return slices.Contains(c.ClientURLs, url) })
}
