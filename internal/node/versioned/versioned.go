// Package versioned reads and writes the JSON that nodes keep on disk and share
// through Leases. Nodes upgrade one by one, so another release may read or
// rewrite any of it.
//
// A release may add fields without raising the format, since every release
// after the first keeps those that it does not know. It raises the format only
// for a change that an older one must not act on. Each document has "format",
// which is 1 if absent, and "writer", with the newest format and the kinds of
// round that its writer knows. On a newer format or an unknown kind of round, sync
// waits and asks for an upgrade. Neither keeps a node's service from starting.
//
// The documents are the JSON files in /var/lib/k3spki, the annotations of the
// Leases kube-system/k3spki*, and the annotation k3spki/report on an agent's Node.
// That last one is replaced whole, and in a newer format counts as no report, so
// that no agent can stop the servers.
package versioned

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// Format is the newest format that this release reads, and the one that it writes.
// The first release wrote no number, which stands for 1.
const Format = 1

// ErrNewer means that a later release wrote the document.
var ErrNewer = errors.New("a newer format than this release reads")

// Writer says what the program that last wrote a document supports.
type Writer struct {
	Format int            `json:"format"`
	Rounds []rollout.Kind `json:"rounds"`
}

type object = map[string]any

// Decode reads a document. For a newer format it fails with ErrNewer, having
// filled those fields of into that it could.
func Decode(text string, into any) error {
	data := []byte(trimBOM(text))
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return err
	}
	err := json.Unmarshal(data, into)
	if header.Format > Format {
		return fmt.Errorf("has %w (%d, not %d)", ErrNewer, header.Format, Format)
	}
	return err
}

// Encode returns value as the document that replaces previous, with the fields
// of previous that T does not have. A previous that is empty or damaged is
// passed over, and one of a newer format is refused with ErrNewer.
func Encode[T any](value T, previous string) ([]byte, error) {
	next, err := objectOf(value)
	if err != nil {
		return nil, err
	}
	var decoded T
	err = Decode(previous, &decoded)
	if errors.Is(err, ErrNewer) {
		return nil, err
	}
	if err == nil {
		known, err := objectOf(decoded)
		if err != nil {
			return nil, err
		}
		stored, err := parseObject([]byte(trimBOM(previous)))
		if err != nil {
			return nil, err
		}
		keepUnknown(next, stored, known)
	}
	next["format"] = Format
	next["writer"] = Writer{Format: Format, Rounds: rollout.Kinds()}
	return json.Marshal(next)
}

// keepUnknown copies to next the fields of stored that known lacks, at every
// depth. known is what is left of stored once this release has decoded it.
func keepUnknown(next, stored, known object) {
	for name, storedValue := range stored {
		if !hasField(known, name) && !hasField(next, name) {
			next[name] = storedValue
			continue
		}
		if nextObject, nested := next[name].(object); nested {
			storedObject, _ := storedValue.(object)
			knownObject, _ := known[name].(object)
			keepUnknown(nextObject, storedObject, knownObject)
		}
	}
}

// hasField ignores case, as package json does when it decodes.
func hasField(fields object, name string) bool {
	for field := range fields {
		if strings.EqualFold(field, name) {
			return true
		}
	}
	return false
}

func objectOf(value any) (object, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return parseObject(data)
}

func parseObject(data []byte) (object, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // a float64 would round a duration in nanoseconds
	var parsed object
	err := decoder.Decode(&parsed)
	return parsed, err
}

func trimBOM(text string) string { return strings.TrimPrefix(text, "\ufeff") }
