package pki

import "crypto/subtle"

// Secret is text, such as a private key or a password, that prints and
// marshals as a placeholder. The zero Secret is empty.
type Secret struct {
	// This field makes == a compile error, since it would compare the pointers.
	_ [0]func()
	// text is a pointer because fmt skips String on a value that it reaches
	// through an unexported field.
	text *string
}

const placeholder = "(secret)"

// NewSecret wraps text.
func NewSecret(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{text: &text}
}

// Reveal returns the text.
func (s Secret) Reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

// IsZero reports whether the text is empty.
func (s Secret) IsZero() bool { return s.text == nil }

// Equal compares the texts in constant time.
func (s Secret) Equal(other Secret) bool {
	return subtle.ConstantTimeCompare([]byte(s.Reveal()), []byte(other.Reveal())) == 1
}

func (Secret) String() string { return placeholder }

// MarshalText keeps the text out of JSON, YAML and structured logs.
func (Secret) MarshalText() ([]byte, error) { return []byte(placeholder), nil }
