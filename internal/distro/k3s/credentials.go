package k3s

import "regexp"

// CredentialFlags are the settings, other than tokens, whose every value is a
// secret, with what that is.
var CredentialFlags = []struct{ Name, What string }{
	{"etcd-s3-secret-key", "S3 credential"}, {"etcd-s3-session-token", "S3 credential"}, {"vpn-auth", "VPN key"},
}

var passwordInEndpoint = regexp.MustCompile(`://[^/@:]*:[^@]+@|password=`)

// HoldsPassword reports whether a value of datastore-endpoint has a password in it.
func HoldsPassword(endpoint string) bool { return passwordInEndpoint.MatchString(endpoint) }
