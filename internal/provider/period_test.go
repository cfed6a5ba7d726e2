package provider

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func TestAPeriodThatReadsLikeMonthsWarns(t *testing.T) {
	for period, want := range map[string]int{"3m": 1, "18m": 1, "90d": 0, "180s": 0, "1h30m": 0} {
		var resp validator.StringResponse
		for _, v := range periodArgument("").Validators {
			v.ValidateString(t.Context(), validator.StringRequest{ConfigValue: types.StringValue(period)}, &resp)
		}
		if resp.Diagnostics.HasError() || resp.Diagnostics.WarningsCount() != want {
			t.Errorf("%s: got %v, want %d warnings", period, resp.Diagnostics, want)
		}
	}
}
