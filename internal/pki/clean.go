package pki

import (
	"encoding/asn1"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
)

// MaxPEMSize is the most text, in bytes, that CleanPEM accepts.
const MaxPEMSize = 256 << 10

var (
	beginLine = regexp.MustCompile(`-----BEGIN ([A-Z0-9# ]{1,40})-----`)
	// escapes undoes the escaping that JSON or an environment file adds.
	escapes = strings.NewReplacer(`\r`, "\n", `\n`, "\n", `\/`, "/")
)

// ErrNoPEM is CleanPEM's error for text that holds no block.
var ErrNoPEM = errors.New("no PEM block found: pass the file's content, not its path, and convert DER or PKCS#12 to PEM with openssl")

// CleanPEM rewrites PEM as people save, paste and export it into plain blocks.
// It accepts any line endings or none, a byte order mark, UTF-16, indentation,
// escaped newlines, text around the blocks, base64 of the whole file, and
// TRUSTED CERTIFICATE blocks. PKCS#7 becomes the certificates that it holds. A
// damaged block is an error, and is never skipped.
// Errors quote nothing but a block's label, because the text may hold a key.
func CleanPEM(text string) (string, error) {
	if len(text) > MaxPEMSize {
		return "", fmt.Errorf("the PEM text is %d bytes and the limit is %d; give only the certificates and key that are needed", len(text), MaxPEMSize)
	}
	var clean strings.Builder
	rest := decodeFile(text)
	for number := 1; ; number++ {
		before, label, after := cutBeginLine(rest)
		if strings.Contains(before, "-----END ") {
			return "", fmt.Errorf("PEM block %d has no BEGIN line; copy the whole block again", number)
		}
		if label == "" {
			break
		}
		body, after, closed := strings.Cut(after, "-----END "+label+"-----")
		if !closed || strings.Contains(body, "-----BEGIN ") {
			return "", fmt.Errorf("PEM block %d (%s) has no END line; copy the whole block again", number, label)
		}
		block, err := cleanBlock(label, body)
		if err != nil {
			return "", fmt.Errorf("PEM block %d (%s): %w", number, label, err)
		}
		clean.WriteString(block)
		rest = after
	}
	if clean.Len() == 0 {
		return "", ErrNoPEM
	}
	return clean.String(), nil
}

// decodeFile undoes UTF-16 and base64, where either was applied to the whole file.
func decodeFile(text string) string {
	text = fromUTF16(text)
	if beginLine.MatchString(text) {
		return text
	}
	decoded, err := decodeBase64(text)
	if err != nil {
		return text
	}
	if isPKCS7(decoded) {
		return encodeBlock(pkcs7Block, decoded)
	}
	return fromUTF16(string(decoded))
}

// cutBeginLine splits text at its first BEGIN line. If there is none, label is
// empty and before is all of text.
func cutBeginLine(text string) (before, label, after string) {
	match := beginLine.FindStringSubmatch(text)
	if match == nil {
		return text, "", ""
	}
	before, after, _ = strings.Cut(text, match[0])
	return before, match[1], after
}

// cleanBlock returns the content of one block as plain PEM.
func cleanBlock(label, body string) (string, error) {
	if strings.Contains(body, "Proc-Type:") {
		// Only the label is kept, so that ParseKey can say that the key is encrypted.
		return encodeBlock(encryptedKeyBlock, nil), nil
	}
	der, err := decodeBase64(escapes.Replace(body))
	if err != nil {
		return "", errors.New("it is not base64; copy the whole block again")
	}
	if isPKCS7(der) || label == pkcs7Block || label == "CMS" {
		return unpackPKCS7(der)
	}
	if label == "TRUSTED CERTIFICATE" || label == "X509 CERTIFICATE" {
		// The first value is the certificate. Trust settings may follow it.
		var cert asn1.RawValue
		if _, err := asn1.Unmarshal(der, &cert); err != nil {
			return "", errors.New("it is damaged; export it again")
		}
		return encodeBlock(certificateBlock, cert.FullBytes), nil
	}
	return encodeBlock(label, der), nil
}

// decodeBase64 ignores white space, byte order marks and padding.
func decodeBase64(text string) ([]byte, error) {
	digits := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '\ufeff' || r == '=' {
			return -1
		}
		return r
	}, text)
	return base64.RawStdEncoding.DecodeString(digits)
}

// PlainText undoes UTF-16, and drops a byte order mark.
func PlainText(file string) string { return strings.TrimPrefix(fromUTF16(file), "\ufeff") }

// fromUTF16 decodes text that starts with a UTF-16 byte order mark, as
// PowerShell's redirection writes it.
func fromUTF16(text string) string {
	var order binary.ByteOrder
	switch {
	case strings.HasPrefix(text, "\xff\xfe"):
		order = binary.LittleEndian
	case strings.HasPrefix(text, "\xfe\xff"):
		order = binary.BigEndian
	default:
		return text
	}
	units := make([]uint16, 0, len(text)/2)
	for raw := []byte(text[2:]); len(raw) >= 2; raw = raw[2:] {
		units = append(units, order.Uint16(raw))
	}
	return string(utf16.Decode(units))
}
