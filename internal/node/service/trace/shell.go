package trace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// status is how a command ends.
type status int

const (
	succeeded status = iota
	failed
	undecided
)

func statusOf(success bool) status {
	if success {
		return succeeded
	}
	return failed
}

func (s status) negated() status {
	if s == undecided {
		return undecided
	}
	return statusOf(s == failed)
}

// jump is why a shell is passing over statements.
type jump int

const (
	noJump jump = iota
	continuing
	breaking
	returning
	exiting
)

// function is a shell function, and the text that defines it.
type function struct {
	body   *syntax.Stmt
	origin Word
}

// shell is the state of one shell process.
type shell struct {
	*way

	variables  map[string]Word
	exported   map[string]bool
	exportsAll bool
	functions  map[string]function
	// parameters begins with $0.
	parameters []Word
	dir        string
	// origin is the text that is being followed.
	origin Word
	jump   jump
}

func (w *way) newShell(p Process) *shell {
	s := &shell{
		way:        w,
		variables:  map[string]Word{},
		exported:   map[string]bool{},
		functions:  map[string]function{},
		parameters: p.Args,
		dir:        p.Dir,
	}
	for name, value := range p.Env {
		s.variables[name] = value
		s.exported[name] = true
	}
	return s
}

func (s *shell) subshell() *shell {
	child := *s
	child.variables = maps.Clone(s.variables)
	child.exported = maps.Clone(s.exported)
	child.functions = maps.Clone(s.functions)
	return &child
}

// source follows a file in this shell.
func (s *shell) source(file string) status {
	parsed := s.load(file)
	if parsed == nil || s.written[file] {
		s.result.doubt("it depends on a script that is missing, unreadable, or written at the start")
		return undecided
	}
	ended := s.within(Word{File: file}, parsed.Stmts)
	if s.jump == returning {
		s.jump = noJump
	}
	return ended
}

// eval follows text in this shell.
func (s *shell) eval(text Word) status {
	parsed := parse(text.Text)
	if parsed == nil || strings.HasPrefix(strings.TrimSpace(text.Text), Unknown) {
		s.result.doubt("it runs shell text that cannot be followed")
		return undecided
	}
	return s.within(text, parsed.Stmts)
}

func (s *shell) within(origin Word, statements []*syntax.Stmt) status {
	outer := s.origin
	s.origin = origin
	s.depth++
	ended := s.list(statements)
	s.depth--
	s.origin = outer
	return ended
}

func (s *shell) list(statements []*syntax.Stmt) status {
	ended := succeeded
	for _, statement := range statements {
		if s.jump != noJump || s.isOver() {
			break
		}
		ended = s.statement(statement)
	}
	return ended
}

func (s *shell) statement(statement *syntax.Stmt) status {
	s.steps++
	for _, redirect := range statement.Redirs {
		if redirect.Op == syntax.RdrOut || redirect.Op == syntax.AppOut {
			s.noteWrite(statement, resolve(s.dir, s.literal(redirect.Word).Text))
		}
	}
	runner := s
	if statement.Background {
		runner = s.subshell()
	}
	ended := runner.command(statement.Cmd)
	if statement.Negated {
		return ended.negated()
	}
	return ended
}

// noteWrite records that a statement writes a file.
func (s *shell) noteWrite(statement *syntax.Stmt, file string) {
	s.written[file] = true
	if extension := path.Ext(file); extension != ".yaml" && extension != ".yml" {
		return
	}
	var text strings.Builder
	_ = syntax.NewPrinter().Print(&text, statement) // a Builder takes any write
	if strings.Contains(text.String(), "data-dir") {
		s.result.doubt("its script writes the data directory into a configuration file")
	}
}

func (s *shell) command(command syntax.Command) status {
	switch command := command.(type) {
	case nil:
		return succeeded
	case *syntax.CallExpr:
		return s.call(command)
	case *syntax.DeclClause:
		s.declare(command)
		return succeeded
	case *syntax.Block:
		return s.list(command.Stmts)
	case *syntax.Subshell:
		return s.subshell().list(command.Stmts)
	case *syntax.BinaryCmd:
		return s.binary(command)
	case *syntax.IfClause:
		return s.branch(command)
	case *syntax.CaseClause:
		s.match(command)
	case *syntax.WhileClause:
		s.while(command)
	case *syntax.ForClause:
		s.each(command)
	case *syntax.TestClause:
		return s.testExpression(command.X)
	case *syntax.FuncDecl:
		if command.Name != nil {
			s.functions[command.Name.Value] = function{body: command.Body, origin: s.origin}
		}
		return succeeded
	}
	return undecided
}

// holds decides a condition, by choice if need be.
func (s *shell) holds(condition status) bool {
	if condition == undecided {
		return s.choose()
	}
	return condition == succeeded
}

func (s *shell) binary(command *syntax.BinaryCmd) status {
	if command.Op != syntax.AndStmt && command.Op != syntax.OrStmt {
		s.subshell().statement(command.X)
		s.subshell().list([]*syntax.Stmt{command.Y})
		return undecided
	}
	first := s.statement(command.X)
	if first == undecided && !s.matters(command.Y) {
		return undecided
	}
	success := s.holds(first)
	if success != (command.Op == syntax.AndStmt) {
		return statusOf(success)
	}
	return s.list([]*syntax.Stmt{command.Y})
}

func (s *shell) branch(clause *syntax.IfClause) status {
	for ; clause != nil; clause = clause.Else {
		condition := s.list(clause.Cond) // an else has none, and so succeeds
		if condition == undecided && !s.matters(clause) {
			return undecided
		}
		if s.holds(condition) {
			return s.list(clause.Then)
		}
	}
	return succeeded
}

func (s *shell) match(clause *syntax.CaseClause) {
	if !s.matters(clause) {
		return
	}
	subject := s.literal(clause.Word)
	for _, item := range clause.Items {
		for _, pattern := range item.Patterns {
			if s.holds(s.matches(subject, pattern)) {
				s.list(item.Stmts)
				return
			}
		}
	}
}

// while follows a loop whose end cannot be known for no round and for one.
func (s *shell) while(loop *syntax.WhileClause) {
	for s.matters(loop) && !s.isOver() {
		condition := s.list(loop.Cond)
		if loop.Until {
			condition = condition.negated()
		}
		if !s.holds(condition) {
			return
		}
		asked := s.asked
		goesOn := s.round(loop.Do)
		if !goesOn || condition == undecided || s.asked > asked {
			return
		}
	}
}

func (s *shell) each(loop *syntax.ForClause) {
	items, isList := loop.Loop.(*syntax.WordIter)
	if !isList {
		s.round(loop.Do)
		return
	}
	values := s.parameters[1:]
	if items.InPos.IsValid() {
		values = s.fields(items.Items)
	}
	for _, value := range values {
		s.set(items.Name.Value, value)
		if !s.round(loop.Do) {
			return
		}
	}
}

// round follows a loop's body once, and reports whether the loop goes on.
func (s *shell) round(body []*syntax.Stmt) bool {
	s.steps++
	s.list(body)
	jumped := s.jump
	if jumped == continuing || jumped == breaking {
		s.jump = noJump
	}
	return jumped == noJump || jumped == continuing
}

// harmless commands change nothing that the program gets.
var harmless = []string{":", "[", "cat", "false", "modprobe", "mount", "mountpoint", "sleep", "swapoff", "sysctl", "test", "touch", "true"}

// matters reports whether it could make a difference that node runs. Passing over
// the rest keeps the number of ways small.
func (s *shell) matters(node syntax.Node) bool {
	matters := false
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign, *syntax.FuncDecl:
			matters = true
		case *syntax.CallExpr:
			if len(node.Args) > 0 && !s.isHarmless(node.Args[0].Lit()) {
				matters = true
			}
		}
		return !matters
	})
	return matters
}

func (s *shell) isHarmless(command string) bool {
	_, isFunction := s.functions[command]
	name := path.Base(command)
	return !isFunction && (slices.Contains(harmless, name) || slices.Contains(bystanders, name))
}
