// Package trace follows a command line through wrappers and shell scripts to the
// program that it starts. It reads files, and runs nothing.
//
// What only running could tell, such as the output of a command, is the text
// [Unknown]. Where a script branches on such a thing, every branch is followed.
package trace

import (
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// Unknown stands for any text. It is a character for private use, which passes
// through a shell as a letter would.
const Unknown = "\uE000"

// Word is an argument or a variable's value.
type Word struct {
	Text string
	// File is where the word was put together, and From has the values that went into it.
	File string
	From []Word
}

// IsKnown reports whether all of the word is known.
func (w Word) IsKnown() bool { return !strings.Contains(w.Text, Unknown) }

// Part returns a word that was cut out of w, or made of it.
func (w Word) Part(text string) Word { return Word{Text: text, File: w.File, From: []Word{w}} }

// Source returns the file in which the word's text is written.
func (w Word) Source() string { return w.sourceOf(w.Text) }

func (w Word) sourceOf(text string) string {
	for _, value := range w.From {
		holdsAll := strings.Contains(value.Text, text)
		holdsEnd := strings.HasSuffix(text, value.Text)
		if value.Text != "" && value.File != "" && (holdsAll || holdsEnd) {
			return value.sourceOf(text)
		}
	}
	return w.File
}

// Process is what a program is started with.
type Process struct {
	// Args begins with the program.
	Args []Word
	Env  map[string]Word
	Dir  string
}

// with returns a process that inherits from p.
func (p Process) with(args []Word) Process {
	env := map[string]Word{}
	maps.Copy(env, p.Env)
	return Process{Args: args, Env: env, Dir: p.Dir}
}

// Tracer looks for the start of one program.
type Tracer struct {
	Disk distro.Disk
	// Name is the program's. A script that helps another is read only if it has that word.
	Name string
	// IsProgram reports whether a command line starts the program.
	IsProgram func(args []Word) bool
}

// Result is what a command line leads to.
type Result struct {
	// Starts has the program's start on each way through the scripts that has one.
	Starts []Process
	// Doubt says why a start may have more to it. It quotes no word.
	Doubt string
	// ChangesUser is set if a wrapper starts the program as a user other than root.
	ChangesUser bool
	// Assigned has every value that a script gave a variable.
	Assigned map[string][]Word
	// Daemon is what one of OpenRC's starters was told to start, if one was.
	Daemon *Process
	// Scripts has the files that were read.
	Scripts []string
}

// The limits keep a script that never ends from holding us up.
const (
	maxWays  = 128
	maxSteps = 5000
	maxDepth = 16
	maxText  = 1 << 16
)

// Follow returns the starts of the program that p leads to.
func (t Tracer) Follow(p Process) Result {
	result := Result{Assigned: map[string][]Word{}}
	scripts := map[string]script{}
	var choices []bool
	for range maxWays {
		w := way{Tracer: t, result: &result, scripts: scripts, choices: choices, written: map[string]bool{}}
		w.exec(p, true)
		if w.start != nil {
			result.Starts = append(result.Starts, *w.start)
		}
		choices = nextChoices(w.choices)
		if choices == nil {
			return result
		}
	}
	result.doubt("its script has too many branches to follow")
	return result
}

// doubt keeps the first reason.
func (r *Result) doubt(reason string) {
	if r.Doubt == "" {
		r.Doubt = reason
	}
}

// way is one pass through the scripts.
type way struct {
	Tracer

	result  *Result
	scripts map[string]script
	// choices has the answer to each question that only running could answer.
	choices []bool
	asked   int
	steps   int
	depth   int
	// written has the files that the scripts have written, whose content is not the disk's.
	written map[string]bool
	start   *Process
	// inStandIn is set within a script that has the program's name. renamed is the
	// last command there that was given what the program would be.
	inStandIn bool
	renamed   *Process
}

// choose answers a question. A later way gives the other answer.
func (w *way) choose() bool {
	if w.asked == len(w.choices) {
		w.choices = append(w.choices, true)
	}
	w.asked++
	return w.choices[w.asked-1]
}

// nextChoices returns how the next way begins, or nil after the last one.
func nextChoices(choices []bool) []bool {
	for last, choice := range slices.Backward(choices) {
		if choice {
			return append(choices[:last:last], false)
		}
	}
	return nil
}

// isOver reports whether this way has found its start, or has gone on for too long.
func (w *way) isOver() bool {
	if w.steps > maxSteps || w.depth > maxDepth {
		w.result.doubt("its script is too long to follow")
		w.steps = maxSteps + 1
		return true
	}
	return w.start != nil
}
