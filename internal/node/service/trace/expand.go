package trace

import (
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// itemEnd follows each item in the value of an array. No real value can hold it.
const itemEnd = "\x00"

func (s *shell) set(name string, value Word) {
	if len(value.Text) > maxText {
		value.Text = Unknown
	}
	s.variables[name] = value
	if s.exportsAll {
		s.exported[name] = true
	}
	isSame := func(earlier Word) bool { return earlier.Text == value.Text && earlier.File == value.File }
	if !slices.ContainsFunc(s.result.Assigned[name], isSame) {
		s.result.Assigned[name] = append(s.result.Assigned[name], value)
	}
}

// assign follows NAME=VALUE, and returns the value.
func (s *shell) assign(assignment *syntax.Assign) Word {
	value := Word{File: s.origin.File}
	switch {
	case assignment.Naked, assignment.Name == nil:
		return value
	case assignment.Index != nil:
		value.Text = Unknown
	case assignment.Array != nil:
		for _, element := range assignment.Array.Elems {
			for _, item := range s.fields([]*syntax.Word{element.Value}) {
				value.Text += item.Text + itemEnd
				value.From = append(value.From, item)
			}
		}
	case assignment.Value != nil:
		value = s.literal(assignment.Value)
	}
	name := assignment.Name.Value
	if assignment.Append {
		earlier := s.variables[name]
		value = Word{Text: earlier.Text + value.Text, File: value.File, From: []Word{earlier, value}}
	}
	s.set(name, value)
	return value
}

// literal expands a word without splitting it.
func (s *shell) literal(word *syntax.Word) Word {
	return s.expand(word, func(config *expand.Config) ([]string, error) {
		text, err := expand.Literal(config, word)
		return []string{text}, err
	})[0]
}

// braces matches what bash would expand and other shells would not.
var braces = regexp.MustCompile(`\{[^}]*(,|\.\.)`)

// fields expands the words of a command.
func (s *shell) fields(words []*syntax.Word) []Word {
	var fields []Word
	for _, word := range words {
		if word == nil {
			continue
		}
		if hasBraces(word) {
			fields = append(fields, s.literal(word))
			fields[len(fields)-1].Text += Unknown
			continue
		}
		split := func(config *expand.Config) ([]string, error) { return expand.Fields(config, word) }
		fields = append(fields, s.expand(word, split)...)
	}
	s.steps += len(fields) / 16
	return fields
}

func hasBraces(word *syntax.Word) bool {
	var unquoted strings.Builder
	for _, part := range word.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			unquoted.WriteString(literal.Value)
		}
	}
	return braces.MatchString(unquoted.String())
}

// expand gives one unknown word for whatever the library cannot expand.
func (s *shell) expand(word *syntax.Word, how func(*expand.Config) ([]string, error)) (words []Word) {
	unknown := []Word{{Text: Unknown, File: s.origin.File}}
	defer func() {
		// The library panics at some forms that its parser accepts.
		if recover() != nil {
			words = unknown
		}
	}()
	env := &environment{shell: s}
	config := &expand.Config{
		Env: env,
		CmdSubst: func(out io.Writer, substitution *syntax.CmdSubst) error {
			_, err := io.WriteString(out, outputOf(substitution))
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return Unknown, nil },
		ReadDir2: func(dir string) ([]fs.DirEntry, error) {
			return fs.ReadDir(s.Disk.FS, path.Join(".", resolve(s.dir, dir)))
		},
	}
	texts, err := how(config)
	if err != nil {
		return unknown
	}
	from := append(env.read, s.origin) //nolint:gocritic // env ends here
	readUnknown := slices.ContainsFunc(env.read, func(value Word) bool { return !value.IsKnown() })
	for _, text := range texts {
		words = append(words, Word{Text: text, File: s.origin.File, From: from})
	}
	// An expansion such as ${NAME%/*} or ${NAME:+text} can drop the mark of what is unknown.
	if readUnknown && isComputed(word) && !strings.Contains(joined(words), Unknown) {
		return unknown
	}
	return words
}

// outputOf is Unknown but for $(which NAME) and $(command -v NAME), for which the name itself will do.
func outputOf(substitution *syntax.CmdSubst) string {
	if len(substitution.Stmts) != 1 {
		return Unknown
	}
	call, isCall := substitution.Stmts[0].Cmd.(*syntax.CallExpr)
	if !isCall {
		return Unknown
	}
	var words []string
	for _, word := range call.Args {
		words = append(words, word.Lit())
	}
	if match := lookUp.FindStringSubmatch(strings.Join(words, " ")); match != nil {
		return match[1]
	}
	return Unknown
}

var lookUp = regexp.MustCompile(`^(?:which|command -v) ([\w.-]+)$`)

// isComputed reports whether a word does more with a variable than to insert it.
func isComputed(word *syntax.Word) bool {
	computed := false
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ArithmExp:
			computed = true
		case *syntax.ParamExp:
			changes := node.Exp != nil || node.Repl != nil || node.Slice != nil
			computed = computed || changes || node.Length || node.Excl
		}
		return !computed
	})
	return computed
}

// environment shows a shell's variables to the library, and notes which it reads.
type environment struct {
	shell *shell
	read  []Word
}

// runTimeVariables are set by the shell itself.
var runTimeVariables = []string{"?", "$", "!", "-", "BASH_SOURCE", "EUID", "HOSTNAME", "PPID", "RANDOM", "UID"}

func (e *environment) Get(name string) expand.Variable {
	parameters := e.shell.parameters
	value, isSet := e.shell.variables[name]
	position, notNumber := strconv.Atoi(name)
	switch {
	case name == "@", name == "*":
		e.read = append(e.read, parameters[1:]...)
		list := []string{}
		for _, parameter := range parameters[1:] {
			list = append(list, parameter.Text)
		}
		return expand.Variable{Set: true, Kind: expand.Indexed, List: list}
	case name == "#":
		value.Text = strconv.Itoa(len(parameters) - 1)
	case name == "PWD":
		value.Text = resolve(e.shell.dir, ".")
	case notNumber == nil && position >= 0 && position < len(parameters):
		value = parameters[position]
	case isSet:
	case slices.Contains(runTimeVariables, name), strings.HasPrefix(name, "HOME"):
		// The library asks for "HOME user" before it looks a user up on this machine.
		value.Text = Unknown
	default:
		return expand.Variable{}
	}
	if name != "IFS" && name != "PWD" {
		e.read = append(e.read, value)
	}
	if items, isArray := strings.CutSuffix(value.Text, itemEnd); isArray {
		return expand.Variable{Set: true, Kind: expand.Indexed, List: strings.Split(items, itemEnd)}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: value.Text}
}

func (e *environment) Each(func(string, expand.Variable) bool) {}

// Set serves ${NAME:=VALUE}.
func (e *environment) Set(name string, variable expand.Variable) error {
	e.shell.set(name, Word{Text: variable.String(), File: e.shell.origin.File, From: e.read})
	return nil
}
