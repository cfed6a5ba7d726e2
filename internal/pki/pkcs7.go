package pki

import (
	"bytes"
	"encoding/asn1"
	"errors"
	"strings"
)

// signedDataOID is the DER of 1.2.840.113549.1.7.2, the type of PKCS#7 content
// that holds certificates.
var signedDataOID = []byte{0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07, 0x02}

var errUnreadablePKCS7 = errors.New("it is PKCS#7 that is damaged or not in DER form; " +
	"export it again, or convert it with `openssl pkcs7 -print_certs -in FILE`")

// contentInfo and signedData are the structures of RFC 5652, sections 3 and 5.1,
// as far as the certificates. encoding/asn1 ignores the fields that follow.
type contentInfo struct {
	Type    asn1.ObjectIdentifier
	Content signedData `asn1:"explicit,tag:0"`
}

type signedData struct {
	Version          int
	DigestAlgorithms asn1.RawValue
	Content          asn1.RawValue
	Certificates     []asn1.RawValue `asn1:"optional,set,tag:0"`
}

// isPKCS7 reports whether der starts like a PKCS#7 bundle. The PEM label does
// not tell: Active Directory Certificate Services labels one CERTIFICATE.
func isPKCS7(der []byte) bool {
	// The type follows the header of a SEQUENCE, which takes 2 to 6 bytes.
	const longestHeader = 6
	start := der[:min(len(der), longestHeader+len(signedDataOID))]
	return bytes.Contains(start, signedDataOID)
}

// unpackPKCS7 returns the certificates of a PKCS#7 bundle as PEM.
func unpackPKCS7(der []byte) (string, error) {
	var info contentInfo
	rest, err := asn1.Unmarshal(der, &info)
	if err != nil || len(rest) > 0 {
		return "", errUnreadablePKCS7
	}
	var text strings.Builder
	for _, cert := range info.Content.Certificates {
		if cert.Class != asn1.ClassUniversal {
			continue // an attribute certificate, which is no part of a chain
		}
		if isPKCS7(cert.FullBytes) {
			return "", errUnreadablePKCS7
		}
		text.WriteString(encodeBlock(certificateBlock, cert.FullBytes))
	}
	if text.Len() == 0 {
		return "", errors.New("it is PKCS#7 that holds no certificates; export it again with the whole chain")
	}
	return text.String(), nil
}
