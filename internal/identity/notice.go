package identity

import (
	"fmt"
	"strings"
)

// Notice is something to tell the author of a configuration.
type Notice struct {
	// Argument is the argument to look at, if there is one.
	Argument string
	Title    string
	// Detail names the cause and the way out. It never holds a secret.
	Detail string
}

// RefusalError is a request that the rules do not allow.
type RefusalError struct{ Notice }

func (r *RefusalError) Error() string { return r.Detail }

// Refuse returns a *RefusalError.
func Refuse(argument, title, format string, args ...any) error {
	notice := Notice{Argument: argument, Title: title, Detail: fmt.Sprintf(format, args...)}
	return &RefusalError{Notice: notice}
}

// refuseBecause returns a *RefusalError whose detail is err, as a sentence.
func refuseBecause(argument, title string, err error) error {
	text := err.Error()
	if text != "" && 'a' <= text[0] && text[0] <= 'z' {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return Refuse(argument, title, "%s.", text)
}
