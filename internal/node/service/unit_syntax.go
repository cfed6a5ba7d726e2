package service

import (
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace"
)

// directive is one KEY=VALUE of a unit file.
type directive struct {
	section string
	key     string
	value   string
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parseUnit returns a file's directives. A comment line is dropped even within a
// continued line, as systemd/systemd, man/systemd.syntax.xml says. Unlike systemd,
// it puts what comes before any section into [Service].
func parseUnit(text string) []directive {
	var directives []directive
	section := "Service"
	var continued strings.Builder
	lines := strings.Split(lineEnds.Replace(strings.TrimPrefix(text, "\ufeff")), "\n")
	for _, line := range append(lines, "") {
		trimmed := strings.TrimSpace(line)
		if strings.HasPrefix(trimmed, "#") || strings.HasPrefix(trimmed, ";") {
			continue
		}
		backslashes := len(line) - len(strings.TrimRight(line, `\`))
		if backslashes%2 == 1 {
			continued.WriteString(line[:len(line)-1] + " ")
			continue
		}
		whole := strings.TrimSpace(continued.String() + line)
		continued.Reset()
		if strings.HasPrefix(whole, "[") {
			section = strings.Trim(whole, "[]")
		} else if key, value, found := strings.Cut(whole, "="); found {
			directives = append(directives, directive{section: section, key: strings.TrimSpace(key), value: strings.TrimSpace(value)})
		}
	}
	return directives
}

// escapes is what a backslash means.
type escapes int

const (
	// cEscapes are those of a unit file. One that is not known stays as it is.
	cEscapes escapes = iota
	// plainEscapes keep the next character, as in the value of a $VARIABLE that is split.
	plainEscapes
)

const blanks = " \t\r\n"

// cutWord returns the first word of text, which starts with no blank. Quotes may
// begin anywhere in a word, and escapes count within both kinds. See
// extract_first_word in systemd/systemd, src/basic/extract-word.c.
func cutWord(text string, kind escapes) (word, rest string, isClosed bool) {
	var built strings.Builder
	var quote byte
	for text != "" {
		next := text[0]
		text = text[1:]
		switch {
		case next == '\\':
			var meant string
			meant, text = cutEscape(text, kind)
			built.WriteString(meant)
		case quote != 0 && next == quote:
			quote = 0
		case quote == 0 && (next == '\'' || next == '"'):
			quote = next
		case quote == 0 && strings.IndexByte(blanks, next) >= 0:
			return built.String(), strings.TrimLeft(text, blanks), true
		default:
			built.WriteByte(next)
		}
	}
	return built.String(), "", quote == 0
}

// cutEscape takes the text after a backslash.
func cutEscape(text string, kind escapes) (meant, rest string) {
	switch {
	case text == "" && kind == cEscapes:
		return `\`, ""
	case text == "":
		return "", ""
	case kind == plainEscapes, text[0] == '\'', text[0] == '"':
		return text[:1], text[1:]
	case text[0] == 's':
		return " ", text[1:]
	}
	value, isRune, rest, err := strconv.UnquoteChar(`\`+text[:min(len(text), 9)], 0)
	if err != nil || value == 0 {
		return `\` + text[:1], text[1:]
	}
	rest = text[min(len(text), 9)-len(rest):]
	if isRune || value < utf8.RuneSelf {
		return string(value), rest
	}
	return string([]byte{byte(value)}), rest //nolint:gosec // \x and octal escapes are bytes
}

// splitWords returns all words of text. It leaves out a last one whose quote is
// never closed, but for plainEscapes.
func splitWords(text string, kind escapes) []string {
	var words []string
	text = strings.TrimLeft(text, blanks)
	for text != "" {
		word, rest, isClosed := cutWord(text, kind)
		if isClosed || kind == plainEscapes {
			words = append(words, word)
		}
		text = rest
	}
	return words
}

// splitCommands returns the command lines of an ExecStart, which a lone ";" parts.
func splitCommands(text string) (commands [][]string, isValid bool) {
	var words []string
	isValid = true
	for text != "" {
		word, rest, isClosed := cutWord(text, cEscapes)
		isValid = isValid && isClosed
		switch strings.TrimRight(text[:len(text)-len(rest)], blanks) {
		case ";":
			commands = append(commands, words)
			words = nil
		case `\;`:
			words = append(words, ";")
		default:
			words = append(words, word)
		}
		text = rest
	}
	return append(commands, words), isValid
}

var (
	specifier  = regexp.MustCompile(`%[%A-Za-z0-9]`)
	nameEscape = regexp.MustCompile(`-|\\x[0-9a-fA-F]{2}`)
)

// fixedSpecifiers have the same value for every service of the system's manager.
var fixedSpecifiers = map[string]string{
	"%%": "%", "%C": "/var/cache", "%D": "/usr/share", "%E": "/etc", "%L": "/var/log", "%S": "/var/lib", "%T": "/tmp", "%V": "/var/tmp",
	"%t": "/run", "%h": "/root", "%u": "root", "%U": "0", "%g": "root", "%G": "0",
}

// expandSpecifiers fills in %n and its like for the unit called name, which has
// no ".service". Those that describe the running machine are unknown.
func expandSpecifiers(text, name, file string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	prefix, instance, isInstance := strings.Cut(name, "@")
	if isInstance && instance == "" {
		instance = trace.Unknown
	}
	last := prefix[strings.LastIndex(prefix, "-")+1:]
	own := map[string]string{
		"%n": name + unitSuffix, "%N": name,
		"%p": prefix, "%P": unescapeName(prefix),
		"%i": instance, "%I": unescapeName(instance),
		"%j": last, "%J": unescapeName(last),
		"%y": file, "%Y": path.Dir(file),
		"%f": "/" + unescapeName(prefix),
		"%d": "/run/credentials/" + name + unitSuffix,
	}
	if isInstance {
		own["%f"] = path.Join("/", unescapeName(instance))
	}
	return specifier.ReplaceAllStringFunc(text, func(found string) string {
		if value, known := own[found]; known {
			return value
		}
		if value, known := fixedSpecifiers[found]; known {
			return value
		}
		return trace.Unknown
	})
}

// unescapeName undoes systemd-escape.
func unescapeName(name string) string {
	return nameEscape.ReplaceAllStringFunc(name, func(found string) string {
		if found == "-" {
			return "/"
		}
		meant, _ := cutEscape(found[1:], cEscapes)
		return meant
	})
}

var reference = regexp.MustCompile(`\$\$|\$\{[^}:]*\}`)

// expandVariables splits a word that is $NAME, and fills in ${NAME} anywhere. A
// $NAME within a word stays. TestOddUnitsAreReadAsSystemdRunsThem holds this to systemd.
func expandVariables(words []trace.Word, env map[string]trace.Word) []trace.Word {
	var expanded []trace.Word
	for _, word := range words {
		name, hasDollar := strings.CutPrefix(word.Text, "$")
		if hasDollar && !strings.HasPrefix(name, "{") && !strings.HasPrefix(name, "$") {
			for _, text := range splitWords(env[name].Text, plainEscapes) {
				expanded = append(expanded, env[name].Part(text))
			}
			continue
		}
		filled := trace.Word{File: word.File}
		filled.Text = reference.ReplaceAllStringFunc(word.Text, func(found string) string {
			if found == "$$" {
				return "$"
			}
			value := env[found[2:len(found)-1]]
			filled.From = append(filled.From, value)
			return value.Text
		})
		expanded = append(expanded, filled)
	}
	return expanded
}
