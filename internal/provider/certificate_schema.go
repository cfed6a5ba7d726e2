package provider

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func certificateSchema() schema.Schema {
	return schema.Schema{
		MarkdownDescription: "A leaf certificate from one of a cluster's CAs, published with its key to a secret of its own. " +
			"A plan replaces it once `renew_at` has passed or its CA has rotated, so apply on a schedule. " +
			"The secret is never absent during a replacement, and a destroy leaves it in the store.\n\n" +
			"A replacement keeps the key, so that a host swaps one file and no handshake fails. " +
			"It gets a new key after new roots, or after a change of `generation`, subject, `ca` or `algorithm`.",
		Attributes: map[string]schema.Attribute{
			"cluster": clusterArgument(aboutCluster),
			"name": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("certificate")},
				MarkdownDescription: "The certificate's name, which must be unique in the cluster. Its secret is `certificates/<name>`.",
			},
			"generation": schema.Int64Attribute{
				Optional:            true,
				Computed:            true,
				Default:             int64default.StaticInt64(1),
				Validators:          []validator.Int64{validGeneration()},
				MarkdownDescription: "Raise it for a new key now. The old certificate stays valid until it expires or its root is retired. Defaults to `1`.",
			},
			"ca": schema.StringAttribute{
				Required:   true,
				Validators: []validator.String{oneOf(identity.Purposes())},
				MarkdownDescription: "The CA that signs: `server`, `client`, `request-header`, `etcd-server` or `etcd-peer`, " +
					"or `etcd` for k0s and a standalone etcd.",
			},
			"ca_generation": schema.Int64Attribute{
				Optional:   true,
				Validators: []validator.Int64{validGeneration()},
				MarkdownDescription: "The `generation` of the `k3spki_cluster_ca`. With it, the certificate is replaced in the apply that rotates the CA. " +
					"Without it, that happens in the next apply.",
			},
			"common_name": schema.StringAttribute{
				Optional:            true,
				Validators:          []validator.String{validSubjectPart()},
				MarkdownDescription: "The subject's common name, which Kubernetes and etcd use as the user's name. Defaults to `name`.",
			},
			"organizations": setArgument("The subject's organizations, which Kubernetes uses as groups.", validSubjectPart()),
			"dns_names":     setArgument("The DNS names that it is valid for. The first label may be `*`.", checks("DNS name", identity.ValidateDNSName)),
			"ip_addresses":  setArgument("The IP addresses that it is valid for.", parses("IP address", identity.ParseAddress)),
			"usages":        usagesArgument(),
			"algorithm": stringArgument(string(pki.ECDSAP256),
				"The key's algorithm: "+alternatives(pki.Algorithms())+".", oneOf(pki.Algorithms())),
			"validity": stringArgument(pki.FormatDuration(identity.DefaultLeafValidity),
				"How long it lasts, such as `90d`. If the CA's expiry cuts it short, it is not renewed until the CA rotates.", validDuration()),
			"renew_between": renewBetweenArgument(),
			"keep_keys_in_state": boolArgument(true,
				"Whether the state holds the key, from which an apply repairs a lost or damaged secret. "+
					"With `false` the state holds nothing secret, and a lost certificate is issued again. Defaults to `true`."),

			"certificate_pem": result("The certificate, followed by the intermediates to send with it. " +
				"With them, a peer that holds the bundle of an earlier generation accepts it."),
			"private_key_pem":   secretResult("The private key."),
			"renew_at":          result("The time from which a plan replaces it (RFC 3339). It lies within `renew_between`, and is derived from the certificate."),
			"expires_at":        result("When it expires (RFC 3339)."),
			"issuer_generation": schema.Int64Attribute{Computed: true, MarkdownDescription: "The generation of the CA that signed it."},
			"due":               result("Why the latest refresh found that it must be replaced, or null."),
			"secret_arn":        result("The ARN of its secret, or its path in Vault or a directory store."),
			"in_sync":           inSyncAttribute(),
			"stored":            storedAttribute(),
			"record":            recordAttribute(),
		},
	}
}

func setArgument(description string, valid validator.String) schema.SetAttribute {
	return schema.SetAttribute{
		Optional:            true,
		ElementType:         types.StringType,
		Validators:          []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(valid)},
		MarkdownDescription: description,
	}
}

func usagesArgument() schema.SetAttribute {
	usages := setArgument("The sides of a TLS connection that it may be used for: `server`, `client` or both. Defaults to both.", oneOf(identity.Usages()))
	usages.Computed = true
	usages.Default = setdefault.StaticValue(setValue(identity.Usages()))
	return usages
}

func renewBetweenArgument() schema.ListAttribute {
	return schema.ListAttribute{
		Optional:    true,
		Computed:    true,
		ElementType: types.Int64Type,
		Default:     listdefault.StaticValue(windowValue(pki.DefaultRenewalWindow())),
		Validators: []validator.List{
			listvalidator.SizeBetween(2, 2),
			listvalidator.NoNullValues(),
			listvalidator.ValueInt64sAre(int64validator.Between(1, 99)),
		},
		MarkdownDescription: "The part of its lifetime, in per cent, in which `renew_at` lies. " +
			"Changing it moves `renew_at` and replaces nothing. Defaults to `[50, 80]`.",
	}
}
