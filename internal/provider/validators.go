package provider

import (
	"context"
	"math"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// check is a validator that calls one of k3spki's own checks.
type check struct {
	// what names the value in messages, as in "Unusable duration".
	what string
	run  func(string) error
}

// checks returns a validator that accepts what run accepts.
func checks(what string, run func(string) error) validator.String {
	return check{what: what, run: run}
}

// parses returns a validator that accepts what parse can read.
func parses[T any](what string, parse func(string) (T, error)) validator.String {
	return checks(what, func(text string) error {
		_, err := parse(text)
		return err
	})
}

func (c check) Description(context.Context) string { return "must be a usable " + c.what }

func (c check) MarkdownDescription(ctx context.Context) string { return c.Description(ctx) }

func (c check) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	err := c.run(req.ConfigValue.ValueString())
	if err == nil {
		return
	}
	var d diag.Diagnostic = diag.NewErrorDiagnostic("Unusable "+c.what, sentence(err))
	if !mayHoldSecret(req.Path.String()) {
		d = diag.WithPath(req.Path, d)
	}
	resp.Diagnostics.Append(d)
}

// validName accepts a name that is safe in a path. what says whose name it is.
func validName(what string) validator.String {
	return checks(what+" name", func(name string) error { return identity.ValidateName(what, name) })
}

func validDuration() validator.String { return parses("duration", pki.ParseDuration) }

func validSubjectPart() validator.String { return checks("name", identity.ValidateSubjectPart) }

func validGeneration() validator.Int64 { return int64validator.Between(1, math.MaxInt32) }

func oneOf[T ~string](values []T) validator.String {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = string(value)
	}
	return stringvalidator.OneOf(names...)
}
