package provider

import (
	"context"
	"fmt"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
)

// notMonths warns of a period such as "3m", which reads like three months. It is
// no error, because a trial needs short periods.
type notMonths struct{}

var fewMinutes = regexp.MustCompile(`^\d{1,2}m$`)

func (notMonths) Description(context.Context) string { return "m means minutes" }

func (v notMonths) MarkdownDescription(ctx context.Context) string { return v.Description(ctx) }

func (notMonths) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	period := req.ConfigValue.ValueString()
	if !fewMinutes.MatchString(period) {
		return
	}
	resp.Diagnostics.AddAttributeWarning(req.Path, "The period is in minutes",
		fmt.Sprintf("The m of %q means minutes. Write months as days, such as \"90d\". For a trial, write seconds to end this warning.", period))
}
