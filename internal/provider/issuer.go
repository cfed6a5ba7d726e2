package provider

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/issuer/kms"
	vaultissuer "github.com/k3spki/terraform-provider-k3spki/internal/issuer/vault"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

func issuerArgument() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		Optional: true,
		MarkdownDescription: "A company CA that signs some of the cluster's CAs, in place of their own roots. " +
			"Adding or removing it, or changing its chain, needs new roots. It signs with one of `private_key_pem_wo`, `vault_mount` and `kms_key_id`.",
		Attributes: map[string]schema.Attribute{
			"certificate_pem": schema.StringAttribute{
				Required:            true,
				MarkdownDescription: "The issuing certificate and every certificate above it up to the root, in any order.",
			},
			"private_key_pem_wo": schema.StringAttribute{
				Optional:            true,
				Sensitive:           true,
				WriteOnly:           true,
				MarkdownDescription: "The issuing certificate's key, unencrypted. It is never stored, and is needed only in a run that makes a generation.",
			},
			"vault_mount": schema.StringAttribute{
				Optional: true,
				MarkdownDescription: "The path of a PKI secrets engine in Vault, whose default issuer has the issuing certificate's key. " +
					"See [keys that stay where they are](../guides/company-ca.md#keys-that-stay-where-they-are).",
			},
			"kms_key_id": schema.StringAttribute{
				Optional:            true,
				MarkdownDescription: "The id, alias or ARN of the AWS KMS key that is the issuing certificate's key.",
			},
			"purposes": schema.SetAttribute{
				Optional:    true,
				ElementType: types.StringType,
				Validators: []validator.Set{
					setvalidator.SizeAtLeast(1),
					setvalidator.NoNullValues(),
					setvalidator.ValueStringsAre(oneOf(identity.Purposes())),
				},
				MarkdownDescription: "The CAs that it signs, each one of " + alternatives(identity.Purposes()) + ". Defaults to `server` alone. " +
					"With any other, a certificate under the company's root can authenticate as a cluster administrator.",
			},
		},
	}
}

// remoteSigners has each argument of issuer that names a service which keeps its
// key. Opening one makes no call, as most runs never need it.
var remoteSigners = map[string]func(b *backend, name string) (pki.Issuer, error){
	"vault_mount": func(b *backend, mount string) (pki.Issuer, error) {
		return vaultissuer.New(mount, vault.Config{AWSProfile: b.arguments.Profile.ValueString()})
	},
	"kms_key_id": func(b *backend, keyID string) (pki.Issuer, error) {
		return kms.New(kms.Config{
			KeyID:      keyID,
			Region:     b.arguments.Region.ValueString(),
			Profile:    b.arguments.Profile.ValueString(),
			AssumeRole: b.arguments.assumeRole(),
		})
	},
}

// withIssuer adds the configuration's issuer to a request for CAs. Any other
// request, or one whose issuer is absent or not known yet, stays as it is.
func (b *backend) withIssuer(request identity.Request, config map[string]tftypes.Value) (identity.Request, error) {
	cas, isCAs := request.(identity.CARequest)
	if !isCAs || config["issuer"].IsNull() || !config["issuer"].IsFullyKnown() {
		return request, nil
	}
	var err error
	cas.Issuer, err = b.issuerOf(attributesOf(config["issuer"]))
	return cas, err
}

// issuerOf makes its checks itself. A validator's error would point at the
// argument, and the CLI would then quote a line that may hold the key.
func (b *backend) issuerOf(arguments map[string]tftypes.Value) (*identity.Issuer, error) {
	const title = "Unusable issuer"
	chain := textOf(arguments["certificate_pem"])
	key := secretOf(arguments["private_key_pem_wo"])
	purposes := purposesOf(arguments["purposes"])

	var remote []string
	for name := range remoteSigners {
		if !arguments[name].IsNull() {
			remote = append(remote, name)
		}
	}
	if len(remote) == 0 {
		return identity.ParseIssuer(chain, key, purposes)
	}
	if len(remote) > 1 || !key.IsZero() {
		return nil, identity.Refuse("issuer", title, "An issuer signs in one way. Set only one of private_key_pem_wo, vault_mount and kms_key_id.")
	}
	name := remote[0]
	signer, err := remoteSigners[name](b, textOf(arguments[name]))
	if err != nil {
		return nil, identity.Refuse("issuer", title, "%s: %v.", name, err)
	}
	return identity.ParseRemoteIssuer(chain, signer, purposes)
}

// textOf takes a string, as it is in the configuration.
func textOf(value tftypes.Value) string {
	var text string
	_ = value.As(&text) // The schema has fixed the type.
	return text
}

func purposesOf(set tftypes.Value) []identity.Purpose {
	var elements []tftypes.Value
	_ = set.As(&elements) // The schema has fixed the type.
	var purposes []identity.Purpose
	for _, element := range elements {
		purposes = append(purposes, identity.Purpose(textOf(element)))
	}
	return purposes
}
