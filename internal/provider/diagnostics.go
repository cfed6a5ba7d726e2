package provider

import (
	"errors"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// failed reports whether there is an error, which it adds to diags. A refusal
// brings its own title and argument; any other error goes under title.
func failed(diags *diag.Diagnostics, title string, err error) bool {
	if err == nil {
		return false
	}
	if refusal, ok := errors.AsType[*identity.RefusalError](err); ok {
		diags.Append(pointAt(refusal.Argument, diag.NewErrorDiagnostic(refusal.Title, refusal.Detail)))
	} else {
		diags.AddError(title, sentence(err))
	}
	return true
}

func warn(diags *diag.Diagnostics, notices ...identity.Notice) {
	for _, notice := range notices {
		diags.Append(pointAt(notice.Argument, diag.NewWarningDiagnostic(notice.Title, notice.Detail)))
	}
}

// quotesSecret reports whether a diagnostic must not point at an argument,
// because the CLI would quote its source, which may be a secret.
func quotesSecret(argument string) bool { return argument == "token_wo" || argument == "issuer" }

func pointAt(argument string, d diag.Diagnostic) diag.Diagnostic {
	if argument == "" || quotesSecret(argument) {
		return d
	}
	return diag.WithPath(path.Root(argument), d)
}

// sentence gives each line of an error a capital and a full stop.
func sentence(err error) string {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		if line != "" && 'a' <= line[0] && line[0] <= 'z' {
			lines[i] = strings.ToUpper(line[:1]) + strings.TrimSuffix(line[1:], ".") + "."
		}
	}
	return strings.Join(lines, "\n")
}
