package identity

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// Format is the version of the stored format that this release writes and reads.
// A field that old readers may ignore does not raise it.
const Format = 1

// shortHistoryFormat is that of a token whose oldest passwords are given up.
// Readers of Format would call it damaged, and a provider might write over it.
const shortHistoryFormat = 2

// highestFormat returns the highest that this release reads for a kind of record.
func highestFormat(kind Kind) int {
	if kind == KindServerToken || kind == KindAgentToken {
		return shortHistoryFormat
	}
	return Format
}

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

// checksum covers every field but the checksum itself. It is computed over
// sorted, compact JSON, so reformatting a stored value does no harm.
func (o object) checksum() (string, error) {
	content := maps.Clone(o)
	delete(content, "checksum")
	data, err := content.marshal()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16]), nil
}

func (o object) verifyChecksum() error {
	checksum, err := o.checksum()
	if err != nil {
		return err
	}
	if checksum != o.text("checksum") {
		return errors.New("it was edited, as its checksum does not match")
	}
	return nil
}

func trimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Encode renders record as it is stored. Equal records give equal bytes.
func Encode(record Record) ([]byte, error) {
	if token, ok := record.(*Token); ok && token.givenUp > 0 {
		return seal(record.wire(), shortHistoryFormat)
	}
	return Seal(record.wire())
}

// Stamp identifies one stored value.
type Stamp struct {
	Mark

	// Checksum tells two records of one serial apart. It is not a secret.
	Checksum string `json:"checksum"`
}

// Decode reads a stored value, which must be the given record of cluster, and
// verifies that its parts belong together. Errors wrap ErrDamaged or
// ErrNewerFormat, read as the end of a sentence about the secret, and quote no
// secret. The Stamp is returned for a damaged value too, if that much can be read.
func Decode(cluster string, kind Kind, data []byte) (Record, Stamp, error) {
	if len(data) > MaxSize {
		return nil, Stamp{}, damaged("it is larger than %d bytes", MaxSize)
	}
	data = trimBOM(data)
	fields, err := parseObject(data)
	if err != nil {
		return nil, Stamp{}, err
	}
	if err := checkFormat(fields["format"], highestFormat(kind)); err != nil {
		return nil, Stamp{}, err
	}
	header, err := parseHeader(data)
	if err != nil {
		return nil, Stamp{}, err
	}
	stamp := Stamp{Mark: header.Mark, Checksum: fields.text("checksum")}
	if header.Cluster != cluster || header.Kind != kind {
		return nil, stamp, damaged("it holds the %.40q record of cluster %.80q", header.Kind, header.Cluster)
	}
	record, err := parseRecord(kind, data, fields)
	if err != nil {
		return nil, stamp, damaged("%v", err)
	}
	return record, stamp, nil
}

func parseHeader(data []byte) (Header, error) {
	var header Header
	err := json.Unmarshal(data, &header)
	complete := header.Lineage != "" && header.Serial >= 1 && header.Generation >= 1
	if err != nil || !complete {
		return Header{}, damaged("it lacks a readable lineage, serial or generation")
	}
	return header, nil
}

// parseRecord compares the checksum last, because the other checks can say which
// field is wrong.
func parseRecord(kind Kind, data []byte, fields object) (Record, error) {
	decode := kindTable[kind.Class()].decode
	if decode == nil {
		return nil, fmt.Errorf("unknown kind of record %.40q", kind)
	}
	record, err := decode(data, fields)
	if err != nil {
		return nil, err
	}
	if err := record.verify(); err != nil {
		return nil, err
	}
	if err := fields.verifyChecksum(); err != nil {
		return nil, err
	}
	return record, nil
}

func checkFormat(value any, highest int) error {
	format, err := strconv.Atoi(strings.TrimSpace(fmt.Sprint(value)))
	switch {
	case err != nil || format < 1:
		return damaged("it is not a k3spki record")
	case format > highest:
		return fmt.Errorf("%w (%d) than this release of k3spki reads (%d); upgrade k3spki", ErrNewerFormat, format, highest)
	}
	return nil
}

// unmarshal drops the decoder's own errors, which quote the input.
func unmarshal(data []byte, into any) error {
	if json.Unmarshal(data, into) != nil {
		return errors.New("a field has the wrong type")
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
