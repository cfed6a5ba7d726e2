package provider

import (
	"errors"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// reportError adds err to diags and returns true, unless err is nil. A refusal
// has its own title and argument. Any other error gets the given title.
func reportError(diags *diag.Diagnostics, title string, err error) bool {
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

// warnOfDrift reports what a refresh found, if anything. remedy says what an
// apply will do about it.
func warnOfDrift(diags *diag.Diagnostics, drift error, remedy string) {
	switch {
	case errors.Is(drift, store.ErrScheduled):
		warnOfDeletion(diags, drift)
	case drift != nil:
		diags.AddWarning("The store differs from the state", sentence(drift)+"\n\n"+remedy)
	}
}

func warnOfDeletion(diags *diag.Diagnostics, err error) {
	diags.AddWarning("A secret is scheduled for deletion",
		sentence(err)+"\n\nNodes cannot read it, and an apply fails until it is restored. A destroy works.")
}

// mayHoldSecret reports whether an argument's source may be a secret. The CLI
// quotes the line that a diagnostic points at, so none may point at these.
func mayHoldSecret(argument string) bool { return argument == "token_wo" || argument == "issuer" }

// pointAt attaches d to a top-level argument, if that is safe.
func pointAt(argument string, d diag.Diagnostic) diag.Diagnostic {
	if argument == "" || mayHoldSecret(argument) {
		return d
	}
	return diag.WithPath(path.Root(argument), d)
}

// sentence gives each line of an error a capital and a full stop. An argument's name keeps its spelling.
func sentence(err error) string {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		startsInLowerCase := line != "" && 'a' <= line[0] && line[0] <= 'z'
		if !startsInLowerCase {
			continue
		}
		firstWord, _, _ := strings.Cut(line, " ")
		if namesAnArgument := strings.Contains(firstWord, "_"); !namesAnArgument {
			line = strings.ToUpper(line[:1]) + line[1:]
		}
		lines[i] = strings.TrimSuffix(line, ".") + "."
	}
	return strings.Join(lines, "\n")
}
