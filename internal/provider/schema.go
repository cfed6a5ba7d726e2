package provider

import (
	"maps"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Descriptions that a resource shares with a data source or an ephemeral resource.
const (
	aboutCluster      = "The cluster's name, which is part of every secret's name."
	aboutCAHash       = "The hash in K10 tokens. It changes only with the roots, except on k0s, where it is the hash of the single CA certificate."
	aboutCAData       = "The CA bundle that clients verify servers with, in base64 as in a kubeconfig."
	aboutFingerprints = "The SHA-256 fingerprint of each CA's signing certificate, by the CA's name."
	aboutExpiry       = "The earliest expiry of a signing CA or of a certificate above one (RFC 3339)."
	onlyWithKeys      = " Null unless `keep_keys_in_state` is true."
)

// identitySchema adds the attributes of commonModel to one resource's own.
func identitySchema(description string, own map[string]schema.Attribute) schema.Schema {
	attributes := map[string]schema.Attribute{
		"cluster":      clusterArgument(aboutCluster + " It cannot change."),
		"generation":   counterArgument("Raise it by one to rotate, which replaces the resource.", "or with a schedule to the one that is due"),
		"rotate_every": rotateEveryArgument(),
		"incident":     incidentArgument(),
		"must_exist": schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Refuses to make a new identity, so that a plan fails if the store has none to adopt. " +
				"Set it for an adoption, and wherever applies run unattended. Defaults to `false`.",
		},
		"rotated_at": result("When the stored generation was made or imported (RFC 3339)."),
		"rotate_at":  result("When the next rotation is due (RFC 3339). Null without a schedule."),
		"keep_keys_in_state": boolArgument(true,
			"Whether the state holds a copy of the keys, from which an apply repairs a lost or damaged secret. "+
				"With `false` the state holds nothing secret. Defaults to `true`."),
		"owner": schema.StringAttribute{
			Optional:   true,
			Validators: []validator.String{stringvalidator.LengthAtMost(256)},
			MarkdownDescription: "A name for this configuration, such as its workspace. " +
				"A configuration with another `owner` can neither adopt nor rotate the identity.",
		},
		"secret_arn": result("The ARN of the secret that nodes read, or its path in Vault or a directory store."),
		"in_sync":    inSyncAttribute(),
		"summary":    result("One sentence on the latest change to the identity. In a plan, it describes the change that the apply would make."),
		"impact": result("The worst that the change in `summary` does to a running cluster: " +
			"`none`, `rolling-restart`, `tokens-change`, `drops-trust` or `outage`."),
		"stored":  storedAttribute(),
		"record":  recordAttribute(),
		"outline": outlineAttribute(),
	}
	maps.Copy(attributes, own)
	return schema.Schema{MarkdownDescription: description, Attributes: attributes}
}

func inSyncAttribute() schema.BoolAttribute {
	return schema.BoolAttribute{
		Computed:            true,
		MarkdownDescription: "Whether the store matches the state. If a refresh finds that it does not, the next apply repairs the store.",
	}
}

func recordAttribute() schema.StringAttribute {
	return secretResult("The state's copy of the stored record, in base64.")
}

func clusterArgument(description string) schema.StringAttribute {
	return schema.StringAttribute{
		Required:            true,
		Validators:          []validator.String{validName("cluster")},
		MarkdownDescription: description,
	}
}

func boolArgument(fallback bool, description string) schema.BoolAttribute {
	return schema.BoolAttribute{
		Optional:            true,
		Computed:            true,
		Default:             booldefault.StaticBool(fallback),
		MarkdownDescription: description,
	}
}

func stringArgument(fallback, description string, valid validator.String) schema.StringAttribute {
	return schema.StringAttribute{
		Optional:            true,
		Computed:            true,
		Default:             stringdefault.StaticString(fallback),
		Validators:          []validator.String{valid},
		MarkdownDescription: description + " Defaults to `" + fallback + "`.",
	}
}

func algorithmArgument(fallback pki.Algorithm) schema.StringAttribute {
	description := "The algorithm of the keys that are made next: " + alternatives(pki.Algorithms()) + ". Changing it rotates nothing."
	return stringArgument(string(fallback), description, oneOf(pki.Algorithms()))
}

// alternatives lists two or more values for a description: "`a`, `b` or `c`".
func alternatives[T ~string](values []T) string {
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, "`"+string(value)+"`")
	}
	last := len(quoted) - 1
	return strings.Join(quoted[:last], ", ") + " or " + quoted[last]
}

// result is a string that the provider computes.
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
