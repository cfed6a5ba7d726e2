package identity

import "strconv"

// Seal renders a value that is no Record in the form of one: a JSON object with
// a format and a checksum.
func Seal(value any) ([]byte, error) { return seal(value, Format) }

func seal(value any, format int) ([]byte, error) {
	fields, err := toObject(value)
	if err != nil {
		return nil, err
	}
	fields["format"] = strconv.Itoa(format)
	checksum, err := fields.checksum()
	if err != nil {
		return nil, err
	}
	fields["checksum"] = checksum
	return fields.marshal()
}

// Unseal reads what Seal wrote. Its errors are as those of Decode.
func Unseal(data []byte, into any) error {
	if len(data) > MaxSize {
		return damaged("it is larger than %d bytes", MaxSize)
	}
	data = trimBOM(data)
	fields, err := parseObject(data)
	if err != nil {
		return err
	}
	if err := checkFormat(fields["format"], Format); err != nil {
		return err
	}
	if err := fields.verifyChecksum(); err != nil {
		return damaged("%v", err)
	}
	if err := unmarshal(data, into); err != nil {
		return damaged("%v", err)
	}
	return nil
}
