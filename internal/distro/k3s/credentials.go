package k3s

// SecretFlag is a setting whose every value is a secret.
type SecretFlag struct {
	Name string
	// What says what kind of secret that is.
	What string
}

// TokenFlags are the settings that hold a join token.
var TokenFlags = []SecretFlag{
	{Name: "token", What: "token"},
	{Name: "agent-token", What: "token"},
	{Name: "cluster-secret", What: "token"},
}

// CredentialFlags are the other settings that hold a secret.
var CredentialFlags = []SecretFlag{
	{Name: "etcd-s3-secret-key", What: "S3 credential"},
	{Name: "etcd-s3-session-token", What: "S3 credential"},
	{Name: "vpn-auth", What: "VPN key"},
}
