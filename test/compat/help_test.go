package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	t.Parallel()
	pages := recording.Snapshot{}
	readHelp(t, "k3spki", pages)
	recording.Keep(t, "help", pages, nil)
	for command, recorded := range recording.Load(t, "help", nil) {
		page, listed := pages[command]
		if !listed {
			t.Errorf("the command %q is gone", command)
			continue
		}
		if len(flagsOf(recorded)) == 0 {
			t.Errorf("no flag is found in the recorded help of %q", command)
		}
		for _, flag := range flagsOf(recorded) {
			if !slices.Contains(flagsOf(page), flag) {
				t.Errorf("%q no longer has %s:\n%s", command, flag, page)
			}
		}
	}
}

var (
	// The headings are left open, so that commands may be put in groups.
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +\S`)
	// A line of an example can look like a listed command.
	examples = regexp.MustCompile(`(?s)\nExamples:\n.*?\n\n[A-Z]`)
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  +(.*)$`)
	// "(default: ...)", with a colon, is prose.
	defaultValue = regexp.MustCompile(`\(default (\S+)\)$`)
)

// readHelp adds the help of a command, and of all that it lists, to pages.
func readHelp(t *testing.T, command string, pages recording.Snapshot) {
	args := strings.Fields(command + " --help")[1:]
	page := rig.MustRun(t, rig.Command{Path: recording.Program(t, rig.K3spki), Args: args})
	pages[command] = page
	_, usage, _ := strings.Cut(page, "\nUsage:\n")
	for _, match := range commandLine.FindAllStringSubmatch(examples.ReplaceAllString(usage, "\n"), -1) {
		readHelp(t, command+" "+match[1], pages)
	}
}

// flagsOf describes each flag and each shorthand on a page of help, without the prose.
func flagsOf(page string) []string {
	var flags []string
	for _, match := range flagLine.FindAllStringSubmatch(page, -1) {
		shorthand := match[1]
		name := match[2]
		flags = append(flags, fmt.Sprintf("%s with the value %q and the default %q", name, match[3], defaultValue.FindString(match[4])))
		if shorthand != "" {
			flags = append(flags, shorthand+" for "+name)
		}
	}
	return flags
}
