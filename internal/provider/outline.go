package provider

import (
	"encoding/base64"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// outlineAttribute is an object, so that an earlier release's state, in which it is null, gains
// no sensitive value. The CLIs would plan an update for that unless they had refreshed.
func outlineAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		Computed:            true,
		MarkdownDescription: "The stored record without its keys and passwords, for a plan that reads no keys. Null if `keep_keys_in_state` is true.",
		Attributes: map[string]schema.Attribute{
			"base64": schema.StringAttribute{
				Computed:            true,
				Sensitive:           true,
				MarkdownDescription: "The outline. It is not secret, and is marked sensitive only to keep plans short.",
			},
		},
	}
}

var outlineTypes = map[string]attr.Type{"base64": types.StringType}

// outline returns nil for one that cannot be decoded, which a refresh with keys repairs.
func (c *commonModel) outline() []byte {
	text, _ := c.Outline.Attributes()["base64"].(types.String)
	outline, err := base64.StdEncoding.DecodeString(text.ValueString())
	if err != nil {
		return nil
	}
	return outline
}

// setOutline keeps the outline only in a state that lacks the record itself.
func (c *commonModel) setOutline(record identity.Primary) error {
	c.Outline = types.ObjectNull(outlineTypes)
	if c.KeepKeys.ValueBool() {
		return nil
	}
	outline, err := identity.EncodeOutline(record)
	text := types.StringValue(base64.StdEncoding.EncodeToString(outline))
	c.Outline = types.ObjectValueMust(outlineTypes, map[string]attr.Value{"base64": text})
	return err
}

// markOutlineUnknown plans for the outline that the apply will set.
func (c *commonModel) markOutlineUnknown() {
	c.Outline = types.ObjectValueMust(outlineTypes, map[string]attr.Value{"base64": types.StringUnknown()})
	if c.KeepKeys.ValueBool() {
		c.Outline = types.ObjectNull(outlineTypes)
	}
}
