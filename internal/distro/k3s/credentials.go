package k3s

import "github.com/k3spki/terraform-provider-k3spki/internal/distro"

// SecretFlag is a setting that can hold a secret.
type SecretFlag struct {
	Name string
	// What says what kind of secret that is.
	What string
	// IsToken is set for a join token, which k3spki configures itself.
	IsToken bool
	// IsAddress is set for an address, which is a secret only with a password in it.
	IsAddress bool
}

// SecretFlags are what must be neither in user data nor in an image. Some have a
// sibling, NAME-file, that names a file with the value.
var SecretFlags = []SecretFlag{
	{Name: "token", What: "token", IsToken: true},
	{Name: "agent-token", What: "token", IsToken: true},
	{Name: "cluster-secret", What: "token", IsToken: true},
	{Name: "etcd-s3-secret-key", What: "S3 credential"},
	{Name: "etcd-s3-session-token", What: "S3 credential"},
	{Name: "vpn-auth", What: "VPN key"},
	{Name: "datastore-endpoint", What: "datastore password", IsAddress: true},
	{Name: "etcd-s3-proxy", What: "proxy password", IsAddress: true},
}

// IsSecret reports whether value, given to this flag, is a secret.
func (f SecretFlag) IsSecret(value string) bool {
	if f.IsAddress {
		return distro.HoldsPassword(value)
	}
	return value != ""
}
