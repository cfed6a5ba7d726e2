package pki

import (
	"encoding/asn1"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
)

// MaxPEMSize is the most text, in bytes, that CleanPEM takes.
const MaxPEMSize = 256 << 10

var (
	beginLine = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]{1,40})-----`)
	// escapes undoes what a trip through JSON or an environment file leaves.
	escapes = strings.NewReplacer(`\r`, "\n", `\n`, "\n", `\/`, "/")
)

// CleanPEM rewrites PEM as people save, paste and export it into plain blocks.
// It takes any line endings or none, a byte order mark, UTF-16, indentation,
// escaped newlines, text around the blocks, base64 of the whole file, and
// OpenSSL's TRUSTED CERTIFICATE. A damaged block is an error, never skipped.
// Errors quote nothing but a block's label.
func CleanPEM(text string) (string, error) {
	if len(text) > MaxPEMSize {
		return "", fmt.Errorf("the PEM text is %d bytes and the limit is %d; give only the certificates and key that are needed", len(text), MaxPEMSize)
	}
	text = fromUTF16(text)
	if !beginLine.MatchString(text) {
		if decoded, err := decodeBase64(text); err == nil {
			text = fromUTF16(string(decoded))
		}
	}
	var clean strings.Builder
	for n := 1; ; n++ {
		begin := beginLine.FindStringSubmatchIndex(text)
		if begin == nil {
			begin = []int{len(text)}
		}
		if strings.Contains(text[:begin[0]], "-----END ") {
			return "", fmt.Errorf("PEM block %d has no BEGIN line; copy it again, whole", n)
		}
		if begin[0] == len(text) {
			break
		}
		label := text[begin[2]:begin[3]]
		body, rest, closed := strings.Cut(text[begin[1]:], "-----END "+label+"-----")
		if !closed || strings.Contains(body, "-----BEGIN ") {
			return "", fmt.Errorf("PEM block %d (%s) has no END line; copy it again, whole", n, label)
		}
		block, err := cleanBlock(label, body)
		if err != nil {
			return "", fmt.Errorf("PEM block %d (%s): %w", n, label, err)
		}
		clean.Write(pem.EncodeToMemory(block))
		text = rest
	}
	if clean.Len() == 0 {
		return "", errors.New("no PEM block found: pass the file's content, not its path, and convert DER or PKCS#12 to PEM with openssl")
	}
	return clean.String(), nil
}

func cleanBlock(label, body string) (*pem.Block, error) {
	if strings.Contains(body, "Proc-Type:") {
		return &pem.Block{Type: "ENCRYPTED " + pkcs8Block}, nil
	}
	der, err := decodeBase64(escapes.Replace(body))
	if err != nil {
		return nil, errors.New("it is not base64; copy it again, whole")
	}
	switch label {
	case "PKCS7", "CMS":
		return nil, errors.New("convert it with `openssl pkcs7 -print_certs -in FILE`")
	case "TRUSTED CERTIFICATE", "X509 CERTIFICATE":
		var cert asn1.RawValue // trust settings follow the certificate
		if _, err := asn1.Unmarshal(der, &cert); err != nil {
			return nil, errors.New("it is damaged; export it again")
		}
		return &pem.Block{Type: certificateBlock, Bytes: cert.FullBytes}, nil
	}
	return &pem.Block{Type: label, Bytes: der}, nil
}

func decodeBase64(text string) ([]byte, error) {
	packed := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '\ufeff' || r == '=' {
			return -1
		}
		return r
	}, text)
	return base64.RawStdEncoding.DecodeString(packed)
}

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
