// Package envfile reads a file of variables as systemd reads an EnvironmentFile.
// Nothing in it is expanded or run.
package envfile

import (
	"regexp"
	"strings"
)

// The grammar is that of parse_env_file_internal in systemd/systemd, src/basic/env-file.c.
// A value is any number of quoted pieces and then a bare one, in which quotes are
// ordinary characters. A quote that is never closed ends with the file.
const (
	singleQuoted = `[ \t]*'([^']*)'?`
	doubleQuoted = `[ \t]*"((?:[^"\\]|\\.)*)"?`
	bare         = `[ \t]*((?:[^\\\r\n]|\\.)*)`
)

var (
	// statement matches a comment, or a line's start up to its first "=".
	statement = regexp.MustCompile(`^\s*(?:[#;][^\r\n]*|([^=\r\n]*)(=?))`)
	piece     = regexp.MustCompile(`(?s)^(?:` + singleQuoted + `|` + doubleQuoted + `)`)
	lastPiece = regexp.MustCompile(`(?s)^` + bare)

	validName    = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*$`)
	quotedEscape = regexp.MustCompile("\\\\(?:\n|([\"\\\\`$]))")
	// bareEscape also matches the blanks at the end, which are not part of the value.
	bareEscape = regexp.MustCompile(`(?s)\\(?:[\r\n]|(.))|[ \t]+$`)
)

// Parse returns the variables in text. The last setting of a name counts, and a
// line that sets nothing is passed over. Unlike systemd, it reads past a byte
// order mark and the word "export", and takes CRLF for a plain line end.
func Parse(text string) map[string]string {
	variables := map[string]string{}
	text = strings.TrimPrefix(text, "\ufeff")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for text != "" {
		match := statement.FindStringSubmatch(text)
		text = text[len(match[0]):]
		if match[2] == "" {
			continue
		}
		var value string
		value, text = cutValue(text)
		if name := validName.FindStringSubmatch(match[1]); name != nil {
			variables[name[1]] = value
		}
	}
	return variables
}

// cutValue returns the value that text starts with, and what follows it.
func cutValue(text string) (value, rest string) {
	var pieces strings.Builder
	for {
		match := piece.FindStringSubmatch(text)
		if match == nil {
			break
		}
		pieces.WriteString(match[1])
		pieces.WriteString(quotedEscape.ReplaceAllString(match[2], "$1"))
		text = text[len(match[0]):]
	}
	match := lastPiece.FindStringSubmatch(text)
	pieces.WriteString(bareEscape.ReplaceAllString(match[1], "$1"))
	return pieces.String(), text[len(match[0]):]
}
