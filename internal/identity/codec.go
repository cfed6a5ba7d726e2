package identity

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Format is the version of the stored format that this release writes, and the
// highest that it reads. A field that old readers may ignore does not raise it.
const Format = 1

var (
	// ErrDamaged marks a value that is not an intact record.
	ErrDamaged = errors.New("is damaged")
	// ErrNewerFormat marks a record from a later release. It is never overwritten.
	ErrNewerFormat = errors.New("has a newer format")
)

// object is a record's JSON, with values left as decoded.
type object map[string]any

func toObject(value any) (object, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encoding record: %w", err)
	}
	return parseObject(data)
}

// parseObject drops the decoder's own errors, which quote the input.
func parseObject(data []byte) (object, error) {
	var fields object
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return nil, damaged("it is not a JSON object")
	}
	return fields, nil
}

func (o object) text(name string) string {
	text, _ := o[name].(string)
	return text
}

func (o object) marshal() ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(o); err != nil {
		return nil, fmt.Errorf("encoding record: %w", err)
	}
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), nil
}

// takeChecksum removes the checksum and returns it with the one that the rest
// should have. That is over sorted, compact JSON, so reformatting is harmless.
func (o object) takeChecksum() (stated, actual string, err error) {
	stated = o.text("checksum")
	delete(o, "checksum")
	data, err := o.marshal()
	sum := sha256.Sum256(data)
	return stated, hex.EncodeToString(sum[:16]), err
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Encode renders record as it is stored. Equal records give equal bytes.
func Encode(record Record) ([]byte, error) {
	fields, err := toObject(record.wire())
	if err != nil {
		return nil, err
	}
	fields["format"] = strconv.Itoa(Format)
	if _, fields["checksum"], err = fields.takeChecksum(); err != nil {
		return nil, err
	}
	return fields.marshal()
}

// Stamp is what a stored value says of itself.
type Stamp struct {
	Mark

	// Checksum tells two records of one serial apart. It is no secret.
	Checksum string `json:"checksum"`
}

// Decode reads a stored value, which must be the given record of cluster, and
// verifies that its parts belong together. Errors wrap ErrDamaged or
// ErrNewerFormat, read as the end of a sentence about the secret, and quote no
// secret. The Stamp is returned for a damaged value too, if that much is legible.
func Decode(cluster string, kind Kind, data []byte) (Record, Stamp, error) {
	if len(data) > MaxSize {
		return nil, Stamp{}, damaged("it is larger than %d bytes", MaxSize)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	fields, err := parseObject(data)
	if err != nil {
		return nil, Stamp{}, err
	}
	if err := checkFormat(fields["format"]); err != nil {
		return nil, Stamp{}, err
	}
	var header Header
	if json.Unmarshal(data, &header) != nil || header.Lineage == "" || header.Serial < 1 || header.Generation < 1 {
		return nil, Stamp{}, damaged("it lacks a readable lineage, serial or generation")
	}
	stated, actual, err := fields.takeChecksum()
	stamp := Stamp{Mark: header.Mark, Checksum: stated}
	if err != nil {
		return nil, stamp, damaged("%v", err)
	}
	if header.Cluster != cluster || header.Kind != kind {
		return nil, stamp, damaged("it holds the %.40q record of cluster %.80q", header.Kind, header.Cluster)
	}
	record, err := fromWire(kind, data, fields)
	if err == nil {
		err = record.verify()
	}
	switch {
	case err != nil:
		return nil, stamp, damaged("%v", err)
	case stated != actual:
		return nil, stamp, damaged("it was edited, for its checksum does not match")
	}
	return record, stamp, nil
}

func checkFormat(value any) error {
	format, err := strconv.Atoi(strings.TrimSpace(fmt.Sprint(value)))
	switch {
	case err != nil || format < 1:
		return damaged("it is not a k3spki record")
	case format > Format:
		return fmt.Errorf("%w (%d) than this release of k3spki reads (%d); upgrade k3spki", ErrNewerFormat, format, Format)
	}
	return nil
}

func unmarshal(data []byte, into any) error {
	if json.Unmarshal(data, into) != nil {
		return errors.New("a field has the wrong type")
	}
	return nil
}

// checkText refuses what a JSON string cannot hold unchanged.
func checkText(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("the file is not UTF-8 text, so it cannot be stored byte for byte")
	}
	return nil
}

// As returns record as its concrete type.
func As[R Record](record Record) (R, error) {
	typed, ok := record.(R)
	if !ok {
		return typed, fmt.Errorf("internal error: got a %T for a %T", record, typed)
	}
	return typed, nil
}
