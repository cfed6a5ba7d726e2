package modules_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

var update = flag.Bool("update", false, "rewrite the tables of inputs and outputs in the modules' READMEs")

const (
	regenerate = "go -C test test ./modules -run README -update"
	// marker is the last line of a README that a person writes.
	marker = "<!-- The tables below are generated: " + regenerate + " -->\n"
)

func TestREADMEListsTheInputsAndOutputs(t *testing.T) {
	t.Parallel()
	eachModule(t, func(t *testing.T, name string) {
		dir := filepath.Join(modulesDir(t), name)
		path := filepath.Join(dir, "README.md")
		have, err := os.ReadFile(path)
		must(t, err)
		written, _, found := strings.Cut(string(have), marker)
		if !found {
			t.Fatalf("%s should end with this line, and then run what it says:\n%s", path, marker)
		}
		want := written + marker + inputsTable(t, dir) + outputsTable(t, dir)
		switch {
		case *update:
			must(t, os.WriteFile(path, []byte(want), 0o600))
		case string(have) != want:
			t.Errorf("the tables in %s are out of date; run: %s", path, regenerate)
		}
	})
}

func inputsTable(t *testing.T, dir string) string {
	t.Helper()
	var table strings.Builder
	table.WriteString("\n## Inputs\n\n| Name | Description | Type | Default |\n|---|---|---|---|\n")
	for _, variable := range blocksIn(t, dir, "variable") {
		fallback := "required"
		if variable.Body.Attributes["default"] != nil {
			fallback = variable.code(t, "default")
		}
		table.WriteString(row(variable.name(), variable.description(t), variable.code(t, "type"), fallback))
	}
	return table.String()
}

func outputsTable(t *testing.T, dir string) string {
	t.Helper()
	var table strings.Builder
	table.WriteString("\n## Outputs\n\n| Name | Description |\n|---|---|\n")
	for _, output := range blocksIn(t, dir, "output") {
		table.WriteString(row(output.name(), output.description(t)))
	}
	return table.String()
}

func row(cells ...string) string {
	var line strings.Builder
	for _, cell := range cells {
		fmt.Fprintf(&line, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
	}
	return line.String() + "|\n"
}

// A block is one of a module's top-level blocks, with the text of its file.
type block struct {
	*hclsyntax.Block

	source []byte
}

// blocksIn returns a module's blocks of one type, in the order in which they are written.
func blocksIn(t *testing.T, dir, blockType string) []block {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.tf"))
	must(t, err)
	var blocks []block
	for _, path := range paths {
		source, err := os.ReadFile(path)
		must(t, err)
		file, diags := hclsyntax.ParseConfig(source, path, hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatal(diags)
		}
		for _, b := range file.Body.(*hclsyntax.Body).Blocks {
			if b.Type == blockType {
				blocks = append(blocks, block{Block: b, source: source})
			}
		}
	}
	return blocks
}

func (b block) name() string { return "`" + b.Labels[0] + "`" }

func (b block) require(t *testing.T, argument string) hclsyntax.Expression {
	t.Helper()
	attribute := b.Body.Attributes[argument]
	if attribute == nil {
		t.Fatalf("%s: %s %s has no %s", b.DefRange(), b.Type, b.name(), argument)
	}
	return attribute.Expr
}

func (b block) description(t *testing.T) string {
	t.Helper()
	value, diags := b.require(t, "description").Value(nil)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return strings.Join(strings.Fields(value.AsString()), " ")
}

var (
	comment = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	// separator is a line's end between two items.
	separator = regexp.MustCompile(`([^\s{\[(,]),?\s*\n\s*([^\s}\])])`)
)

// code returns an argument's expression on one line, as Markdown.
func (b block) code(t *testing.T, argument string) string {
	t.Helper()
	text := string(b.require(t, argument).Range().SliceBytes(b.source))
	text = comment.ReplaceAllString(text, "")
	text = separator.ReplaceAllString(text, "$1, $2")
	return "`" + strings.Join(strings.Fields(text), " ") + "`"
}
