package provider

import (
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Descriptions that a resource shares with a data source or an ephemeral resource.
const (
	aboutCluster      = "The cluster's name, which is part of every secret's name."
	aboutCAHash       = "The hash in K10 tokens. It changes only with the roots, except on k0s, where it covers the one certificate."
	aboutCAData       = "The bundle that clients verify servers with, in base64 as a kubeconfig takes it."
	aboutFingerprints = "The SHA-256 fingerprint of each CA's signing certificate, by the CA's name."
	aboutExpiry       = "When the first signing CA, or a certificate above one, ends (RFC 3339)."
	onlyWithKeys      = " Null unless `keep_keys_in_state` is true."
)

// identitySchema adds the attributes of common to one resource's own.
func identitySchema(description string, own map[string]schema.Attribute) schema.Schema {
	attributes := map[string]schema.Attribute{
		"cluster": schema.StringAttribute{
			Required: true, Validators: []validator.String{validName("cluster")},
			MarkdownDescription: aboutCluster + " It cannot change.",
		},
		"generation": generationArgument("Raising it by one is the rotation, and the only thing that replaces this resource."),
		"keep_keys_in_state": boolArgument(true,
			"Whether the state holds a copy of the keys, from which an apply repairs a lost or damaged secret. With `false` it holds nothing secret. Defaults to `true`."),
		"owner": schema.StringAttribute{
			Optional: true, Validators: []validator.String{stringvalidator.LengthAtMost(256)},
			MarkdownDescription: "A name for this configuration, such as its workspace. One with another `owner` can neither adopt nor rotate the identity.",
		},
		"secret_arn": result("The ARN of the secret that nodes read, or its path in a directory store."),
		"in_sync":    inSyncAttribute(),
		"summary":    result("One sentence on the latest change to the identity. A plan shows that of the change it would make."),
		"impact":     result("The worst that the change in `summary` does to a running cluster: `none`, `rolling-restart`, `tokens-change`, `drops-trust` or `outage`."),
		"stored":     storedAttribute(),
		"record":     recordAttribute(),
	}
	maps.Copy(attributes, own)
	return schema.Schema{MarkdownDescription: description, Attributes: attributes}
}

func inSyncAttribute() schema.BoolAttribute {
	return schema.BoolAttribute{
		Computed: true, MarkdownDescription: "Whether the store holds what the state does. If a refresh finds that it does not, the next apply mends it.",
	}
}

func recordAttribute() schema.StringAttribute {
	return secretResult("The state's copy of the stored record, in base64.")
}

func generationArgument(description string) schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional: true, Computed: true, Default: int64default.StaticInt64(1),
		Validators:          []validator.Int64{int64validator.Between(1, 1<<31-1)},
		MarkdownDescription: description + " It must be known at plan time. Defaults to `1`.",
	}
}

func boolArgument(fallback bool, description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(fallback), MarkdownDescription: description}
}

func stringArgument(fallback, description string, valid validator.String) schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, Computed: true, Default: stringdefault.StaticString(fallback), Validators: []validator.String{valid},
		MarkdownDescription: description + " Defaults to `" + fallback + "`.",
	}
}

func algorithmArgument(fallback pki.Algorithm) schema.StringAttribute {
	return stringArgument(string(fallback),
		"The kind of the next keys made: `ecdsa-p256`, `ecdsa-p384`, `rsa-2048`, `rsa-3072` or `rsa-4096`. Changing it rotates nothing.", oneOf(pki.Algorithms()))
}

func result(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

func mapResult(description string) schema.MapAttribute {
	return schema.MapAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: description}
}

func secretResult(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, Sensitive: true, MarkdownDescription: description + onlyWithKeys}
}

func filesResult(description string) schema.MapAttribute {
	files := mapResult(description + onlyWithKeys)
	files.Sensitive = true
	return files
}
