package trace

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// call follows a simple command.
func (s *shell) call(call *syntax.CallExpr) status {
	args := s.fields(call.Args)
	if len(args) == 0 {
		ended := succeeded
		for _, assignment := range call.Assigns {
			if !s.assign(assignment).IsKnown() {
				ended = undecided
			}
		}
		return ended
	}
	if defined, found := s.functions[args[0].Text]; found {
		return s.callFunction(defined, args[1:])
	}
	if ended, isBuiltin := s.builtin(args[0].Text, args[1:]); isBuiltin {
		return ended
	}
	child := s.subshell()
	child.exportsAll = true
	for _, assignment := range call.Assigns {
		child.assign(assignment)
	}
	switch args[0].Text {
	case "exec":
		s.replace(child.process(args[1:]))
	case "command":
		if len(args) > 1 && !isFlag(args[1]) {
			s.exec(child.process(args[1:]), false)
		}
	default:
		s.exec(child.process(args), false)
	}
	return undecided
}

// replace follows the builtin exec, which without a command only redirects.
func (s *shell) replace(p Process) {
	if len(p.Args) > 2 && p.Args[0].Text == "-a" {
		p.Args = p.Args[2:]
	}
	if len(p.Args) > 0 && p.Args[0].Text == "--" {
		p.Args = p.Args[1:]
	}
	if len(p.Args) > 0 {
		s.exec(p, true)
		s.jump = exiting
	}
}

func (s *shell) process(args []Word) Process {
	env := map[string]Word{}
	for name, value := range s.variables {
		if s.exported[name] {
			env[name] = value
		}
	}
	return Process{Args: args, Env: env, Dir: s.dir}
}

func (s *shell) callFunction(called function, args []Word) status {
	outer := s.parameters
	s.parameters = slices.Concat(outer[:1], args)
	ended := s.within(called.origin, []*syntax.Stmt{called.body})
	s.parameters = outer
	if s.jump == returning {
		s.jump = noJump
	}
	return ended
}

var jumps = map[string]jump{"continue": continuing, "break": breaking, "return": returning, "exit": exiting}

func (s *shell) builtin(name string, args []Word) (ended status, isBuiltin bool) {
	switch name {
	case ":", "true":
	case "false":
		return failed, true
	case "[", "test":
		return s.test(args), true
	case "continue", "break", "return", "exit":
		s.jump = jumps[name]
		if len(args) == 0 || !args[0].IsKnown() {
			return undecided, true
		}
		return statusOf(args[0].Text == "0"), true
	case ".", "source", "sourcex":
		return s.sourceBuiltin(args), true
	case "eval":
		return s.eval(Word{Text: joined(args), File: s.origin.File, From: args}), true
	case "set":
		s.setOptions(args)
	case "shift":
		s.shift(args)
	case "cd":
		s.changeDirectory(args)
	case "unset":
		for _, arg := range args {
			delete(s.variables, arg.Text)
			delete(s.exported, arg.Text)
		}
	case "read", "readarray", "mapfile", "getopts":
		for _, arg := range args {
			s.set(arg.Text, arg.Part(Unknown))
		}
		return undecided, true
	default:
		return undecided, false
	}
	return succeeded, true
}

func joined(words []Word) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = word.Text
	}
	return strings.Join(texts, " ")
}

// sourceBuiltin also stands for OpenRC's sourcex, whose -e passes over a missing
// file. See OpenRC/openrc, sh/openrc-run.sh.in.
func (s *shell) sourceBuiltin(args []Word) status {
	if len(args) == 0 {
		return failed
	}
	if args[0].Text != "-e" || len(args) == 1 {
		return s.source(resolve(s.dir, args[0].Text))
	}
	if s.testUnary("-e", args[1]) == failed {
		return failed
	}
	s.source(resolve(s.dir, args[1].Text))
	return succeeded
}

func (s *shell) setOptions(args []Word) {
	for ; len(args) > 0; args = args[1:] {
		option := args[0].Text
		turnsOn := strings.HasPrefix(option, "-")
		switch {
		case option == "--":
			s.parameters = slices.Concat(s.parameters[:1], args[1:])
			return
		case !turnsOn && !strings.HasPrefix(option, "+"):
			s.parameters = slices.Concat(s.parameters[:1], args)
			return
		case strings.Contains(option, "a"):
			s.exportsAll = turnsOn
		}
		if strings.HasSuffix(option, "o") && len(args) > 1 {
			args = args[1:]
			if args[0].Text == "allexport" {
				s.exportsAll = turnsOn
			}
		}
	}
}

func (s *shell) shift(args []Word) {
	count := 1
	if len(args) > 0 {
		count, _ = strconv.Atoi(args[0].Text)
	}
	if count > 0 && count < len(s.parameters) {
		s.parameters = slices.Concat(s.parameters[:1], s.parameters[1+count:])
	}
}

func (s *shell) changeDirectory(args []Word) {
	if len(args) != 1 || isFlag(args[0]) {
		s.dir = Unknown
		return
	}
	s.dir = resolve(s.dir, args[0].Text)
}

// declare follows export, local, readonly and declare. A local variable is taken for a global one.
func (s *shell) declare(clause *syntax.DeclClause) {
	exports := clause.Variant.Value == "export"
	for _, assignment := range clause.Args {
		if assignment.Name != nil {
			s.exported[assignment.Name.Value] = s.exported[assignment.Name.Value] || exports
			s.assign(assignment)
			continue
		}
		for _, word := range s.fields([]*syntax.Word{assignment.Value}) {
			name, value, assigns := strings.Cut(word.Text, "=")
			switch {
			case strings.Contains(name, Unknown):
				s.result.doubt("its script sets variables that are only known when it runs")
			case isFlag(word):
				exports = exports || strings.Contains(name, "x")
			case assigns:
				s.set(name, word.Part(value))
			}
			s.exported[name] = s.exported[name] || exports
		}
	}
}

// test follows the command "[".
func (s *shell) test(args []Word) status {
	if last := len(args) - 1; last >= 0 && args[last].Text == "]" {
		args = args[:last]
	}
	switch {
	case len(args) == 0:
		return failed
	case len(args) == 1:
		return s.testUnary("-n", args[0])
	case args[0].Text == "!":
		return s.test(args[1:]).negated()
	case len(args) == 2:
		return s.testUnary(args[0].Text, args[1])
	case len(args) > 3, !args[0].IsKnown(), !args[2].IsKnown():
		return undecided
	case args[1].Text == "=", args[1].Text == "==":
		return statusOf(args[0].Text == args[2].Text)
	case args[1].Text == "!=":
		return statusOf(args[0].Text != args[2].Text)
	}
	return undecided
}

// testExpression follows "[[".
func (s *shell) testExpression(expression syntax.TestExpr) status {
	test, isUnary := expression.(*syntax.UnaryTest)
	if !isUnary {
		return undecided
	}
	if test.Op == syntax.TsNot {
		return s.testExpression(test.X).negated()
	}
	if operand, isWord := test.X.(*syntax.Word); isWord {
		return s.testUnary(test.Op.String(), s.literal(operand))
	}
	return undecided
}

// changing matches the places whose files come and go as a machine boots.
var changing = regexp.MustCompile(`^/(dev|proc|sys|run|var/run|mnt|media)/`)

func (s *shell) testUnary(operator string, operand Word) status {
	file := resolve(s.dir, operand.Text)
	switch {
	case !operand.IsKnown():
		return undecided
	case operator == "-n":
		return statusOf(operand.Text != "")
	case operator == "-z":
		return statusOf(operand.Text == "")
	case !slices.Contains([]string{"-e", "-f", "-r", "-s"}, operator), s.written[file]:
		return undecided
	}
	info, err := s.Disk.Stat(file)
	switch {
	case err != nil && changing.MatchString(file):
		return undecided
	case err != nil, operand.Text == "":
		return failed
	case operator == "-f":
		return statusOf(info.Mode().IsRegular())
	case operator == "-s":
		return statusOf(info.Size() > 0)
	}
	return succeeded
}

// matches compares subject with a pattern of a case statement.
func (s *shell) matches(subject Word, word *syntax.Word) status {
	glob := s.expand(word, func(config *expand.Config) ([]string, error) {
		text, err := expand.Pattern(config, word)
		return []string{text}, err
	})[0]
	if glob.Text == "*" {
		return succeeded
	}
	expression, err := pattern.Regexp(glob.Text, pattern.EntireString)
	if err != nil || !subject.IsKnown() || !glob.IsKnown() {
		return undecided
	}
	matched, err := regexp.MatchString(expression, subject.Text)
	if err != nil {
		return undecided
	}
	return statusOf(matched)
}
