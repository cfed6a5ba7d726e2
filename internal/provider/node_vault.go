package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// nodeVaultBlock is a block because Terraform drops a misspelt attribute of an object without a word.
func nodeVaultBlock() schema.SingleNestedBlock {
	text := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description}
	}
	return schema.SingleNestedBlock{
		MarkdownDescription: "How nodes reach a [Vault store](../guides/vault.md). It goes into the user data, so none of it may be secret. " +
			"Name one login: `token_file`, `role_id` or `aws_role`. Terraform's own login and Vault's variables are not passed on.",
		Attributes: map[string]schema.Attribute{
			"address":        text("Vault's URL. Defaults to the `address` in the provider's `store`."),
			"namespace":      text("Vault's namespace. Defaults to the `namespace` in the provider's `store`."),
			"ca_cert":        text("A file on the node with the CA that verifies Vault. Defaults to the system's CAs."),
			"ca_cert_pem":    text("That CA in PEM, for the user data to write, in place of `ca_cert`. It needs `user_data_version = 2`."),
			"token_file":     text("A file on the node with a token, such as Vault Agent's sink. It is read at each use."),
			"role_id":        text("The role id of an AppRole login."),
			"secret_id_file": text("A file on the node with the AppRole's secret id. It is read at each login."),
			"aws_role":       text("The role of Vault's AWS login, which the node takes with its own AWS credentials."),
			"aws_region":     text("The `sts_region` of Vault's AWS login, if it has one."),
			"aws_server_id":  text("The `iam_server_id_header_value` of Vault's AWS login, if it has one."),
			"auth_mount":     text("Where the login is mounted. Defaults to `approle` or `aws`."),
		},
	}
}

func nodeVaultOf(block types.Object) launch.Vault {
	if block.IsNull() {
		return launch.Vault{}
	}
	attributes := block.Attributes()
	return launch.Vault{
		CACertPEM: stringOf(attributes["ca_cert_pem"]),
		VaultSettings: open.VaultSettings{
			Address:      stringOf(attributes["address"]),
			Namespace:    stringOf(attributes["namespace"]),
			CACert:       stringOf(attributes["ca_cert"]),
			TokenFile:    stringOf(attributes["token_file"]),
			RoleID:       stringOf(attributes["role_id"]),
			SecretIDFile: stringOf(attributes["secret_id_file"]),
			AWSRole:      stringOf(attributes["aws_role"]),
			AWSRegion:    stringOf(attributes["aws_region"]),
			AWSServerID:  stringOf(attributes["aws_server_id"]),
			AuthMount:    stringOf(attributes["auth_mount"]),
		},
	}
}
