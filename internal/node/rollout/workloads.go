package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file holds a retirement back while it would break pods or tokens in Secrets.
//
// To list them all is costly. So one server makes a survey and publishes it, and
// from then on each server asks only after the few that the survey names.

// Workloads is what a server knows of those that its next step would break.
type Workloads struct {
	// Survey is the latest, whichever step it was for.
	Survey Survey
	// IsForStep is set if it was for this one.
	IsForStep bool
	// Pods and Secrets are the survey's, less the named ones that have been seen to since.
	Pods, Secrets Laggards
	// Surveyor names another server that is making a survey now.
	Surveyor string
	// Unreadable says why the survey could not be read.
	Unreadable string
}

// Survey is the result of listing the workloads. Other releases read it too.
type Survey struct {
	// For is a digest of what the step takes away.
	For string    `json:"for"`
	At  time.Time `json:"at"`
	// Listed is the number of objects that were read.
	Listed  int      `json:"listed,omitempty"`
	Pods    Laggards `json:"pods,omitzero"`
	Secrets Laggards `json:"secrets,omitzero"`
	// Unchecked says why the listing did not come to its end.
	Unchecked string `json:"unchecked,omitempty"`
	// WaivedBy names a server that was told not to wait. It speaks for all.
	WaivedBy string `json:"waived_by,omitempty"`
}

// Laggards counts the workloads of one kind that a step would break, and names the first few.
type Laggards struct {
	Count int      `json:"count"`
	Names []string `json:"names,omitempty"`
}

const maxNames = 3

// Add counts one more.
func (l *Laggards) Add(name string) {
	l.Count++
	if len(l.Names) < maxNames {
		l.Names = append(l.Names, name)
	}
}

// Without returns those that are left once the named ones that pass are taken out.
func (l Laggards) Without(passes func(name string) bool) Laggards {
	names := slices.DeleteFunc(slices.Clone(l.Names), passes)
	passed := len(l.Names) - len(names)
	return Laggards{Count: l.Count - passed, Names: names}
}

func (l Laggards) areNameless() bool { return l.Count > 0 && len(l.Names) == 0 }

// describe gives, for example, "5 pods (a/b, a/c, a/d and 2 more)".
func (l Laggards) describe(noun string) string {
	if l.Count != 1 {
		noun += "s"
	}
	if len(l.Names) == 0 {
		return fmt.Sprintf("%d %s", l.Count, noun)
	}
	names := strings.Join(l.Names, ", ")
	if more := l.Count - len(l.Names); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("%d %s (%s)", l.Count, noun, names)
}

// surveyLife is how long a survey's result is believed.
const surveyLife = time.Hour

// rest is the least time until the next survey, which grows with this one's cost.
func (s Survey) rest() time.Duration {
	least := 5 * time.Second
	if s.Unchecked != "" {
		least = 30 * time.Second
	}
	return min(least+time.Duration(s.Listed)*20*time.Millisecond, 30*time.Minute)
}

// awaitWorkloads applies until a survey shows that the step breaks nothing. It must be
// the last thing that the step waits for, so that no survey is made in vain.
func (d *decider) awaitWorkloads(summary string) (Decision, bool) {
	w := d.Workloads
	if w == nil {
		return Decision{}, false
	}
	waived := w.IsForStep && w.Survey.WaivedBy != ""
	switch {
	case waived:
		return Decision{}, false
	case w.Unreadable != "" && d.IgnoreWorkloads:
		return Decision{}, false // The others cannot be told, and each goes by its own setting.
	case w.Unreadable != "":
		return waiting("cannot %s yet: %s", summary, describeUnchecked(w.Unreadable)), true
	case d.IgnoreWorkloads:
		return Decision{Verdict: Act, Reason: "tell the other servers to " + summary + " whatever that breaks", Chore: WaiveWorkloads}, true
	}

	// A survey from the future was dated by another machine's clock.
	age := d.Now.Sub(w.Survey.At).Abs()
	// While the window is closed, nothing hangs on a fresh one.
	tooOld := age > surveyLife && d.NextWindow.IsZero()
	needsSurvey := tooOld || !w.isConclusive()
	switch {
	case !needsSurvey && w.left() == 0:
		return Decision{}, false
	case needsSurvey && w.Surveyor == "" && age >= w.Survey.rest():
		return Decision{Verdict: Act, Reason: "look for workloads that would break, before the servers " + summary, Chore: SurveyWorkloads}, true
	}
	return waiting("cannot %s yet: %s", summary, w.describe()), true
}

// AreLagging reports whether some are known to hold the step, as they may for days. w may be nil.
func (w *Workloads) AreLagging() bool { return w != nil && w.left() > 0 }

func (w *Workloads) left() int { return w.Pods.Count + w.Secrets.Count }

// isConclusive reports whether the survey found nothing, or still names something to wait for.
func (w *Workloads) isConclusive() bool {
	if !w.IsForStep || w.Survey.Unchecked != "" {
		return false
	}
	foundAny := w.Survey.Pods.Count+w.Survey.Secrets.Count > 0
	allSeenTo := foundAny && w.left() == 0
	return !allSeenTo && !w.Pods.areNameless() && !w.Secrets.areNameless()
}

const ignoreWorkloads = "run `k3spki sync --ignore-workloads` on a server"

func describeUnchecked(reason string) string {
	return "the workloads are unchecked (" + reason + "); to go on regardless, " + ignoreWorkloads
}

func (w *Workloads) describe() string {
	if w.IsForStep && w.Survey.Unchecked != "" {
		return describeUnchecked(w.Survey.Unchecked)
	}
	var parts []string
	if w.Pods.Count > 0 {
		parts = append(parts, w.Pods.describe("pod")+" started before ca.crt had the new roots, and would lose the API: restart the pods")
	}
	if w.Secrets.Count > 0 {
		parts = append(parts, "an old key signed the token in "+w.Secrets.describe("Secret")+
			": remove data.token to have it signed again, and replace its copies")
	}
	if len(parts) == 0 {
		return "the workloads are about to be checked"
	}
	return strings.Join(parts, "; ") + "; to let one break, annotate it k3spki/ignore=true, or for all, " + ignoreWorkloads
}
