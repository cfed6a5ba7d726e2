package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

const (
	// vaultCAFile is on the one file system that k3os keeps.
	vaultCAFile = "/var/lib/k3spki/vault-ca.crt"
	// maxVaultCA leaves room for the rest of the user data.
	maxVaultCA = MaxUserData / 2
)

// Vault says how a node reaches a Vault store. Its paths are the node's.
type Vault struct {
	open.VaultSettings

	// CACertPEM is for the user data to write, in place of a CACert that the image has.
	CACertPEM string
}

// OnVault reports whether the node's store is a Vault.
func (n Node) OnVault() bool {
	_, isVault := open.Vault(n.Store)
	return isVault
}

// vaultAddress takes only the mount, the server and the namespace from Store. Its
// login and its CA file belong to whoever runs Terraform.
func (n Node) vaultAddress() open.VaultAddress {
	address, _ := open.Vault(n.Store)
	settings := n.Vault.VaultSettings
	settings.Address = cmp.Or(settings.Address, address.Settings.Address)
	settings.Namespace = cmp.Or(settings.Namespace, address.Settings.Namespace)
	if n.Vault.CACertPEM != "" {
		settings.CACert = vaultCAFile
	}
	address.Settings = settings
	return address
}

// storeFlag returns the store as the node is to open it.
func (n Node) storeFlag() string {
	if !n.OnVault() {
		return n.Store
	}
	return n.vaultAddress().String()
}

func (n Node) checkVault() error {
	if n.Vault == (Vault{}) {
		return nil
	}
	if !n.OnVault() {
		return errors.New(`the provider's store is not a Vault; set store = "vault:MOUNT" there, or leave this block out`)
	}
	if err := n.Vault.Check(); err != nil {
		return err
	}
	for _, file := range []string{n.Vault.CACert, n.Vault.TokenFile, n.Vault.SecretIDFile} {
		if file != "" && !path.IsAbs(file) {
			return errors.New("ca_cert, token_file and secret_id_file name files on the node; give each a full path, not the file's content")
		}
	}
	switch {
	case n.Vault.CACertPEM == "":
		return nil
	case n.Vault.CACert != "":
		return errors.New("ca_cert and ca_cert_pem each give Vault's CA; keep one")
	case n.version() == 1:
		return errors.New("version 1 of the user data cannot carry ca_cert_pem; set user_data_version = 2")
	}
	_, err := n.Vault.certificates()
	return err
}

// certificates returns those of CACertPEM, without the text around them.
func (v Vault) certificates() (string, error) {
	if v.CACertPEM == "" {
		return "", nil
	}
	if pki.HasPrivateKey(v.CACertPEM) {
		return "", errors.New("ca_cert_pem holds a private key, and user data is not secret; give the certificate alone")
	}
	cleaned, err := pki.CleanPEM(v.CACertPEM)
	if err != nil {
		return "", fmt.Errorf("ca_cert_pem: %w", err)
	}
	certs, err := pki.ParseCertificates(cleaned)
	if err != nil {
		return "", fmt.Errorf("ca_cert_pem: %w", err)
	}
	text := pki.EncodeCertificates(certs...)
	if len(text) > maxVaultCA {
		return "", fmt.Errorf("ca_cert_pem has %d bytes of certificates, and %d fit; give only the CA that verifies Vault", len(text), maxVaultCA)
	}
	return text, nil
}

// VaultCA returns the certificates for the scripts to write to VaultCAFile, or "".
func (v view) VaultCA() (string, error) { return v.Vault.certificates() }

// VaultCAFile is the node's ca_cert if there is a VaultCA.
func (view) VaultCAFile() string { return vaultCAFile }

func (n Node) vaultWarnings() []identity.Notice {
	if !n.OnVault() {
		return nil
	}
	settings := n.vaultAddress().Settings
	var notices []identity.Notice
	if settings.Address == "" {
		notices = append(notices, identity.Notice{
			Title: "The user data does not say where Vault is",
			Detail: "Set address in the vault block, or the node cannot start unless its /etc/default/k3spki has VAULT_ADDR. " +
				"Terraform's own VAULT_ADDR is not passed on, because the user data would then depend on who runs the plan.",
		})
	}
	if !settings.HasLogin() {
		notices = append(notices, identity.Notice{
			Title: "The user data does not say how to log in to Vault",
			Detail: "Set token_file, role_id or aws_role in the vault block, or the node cannot start unless its /etc/default/k3spki has VAULT_TOKEN. " +
				"The provider's own login is not passed on.",
		})
	}
	return notices
}
