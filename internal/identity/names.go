package identity

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxDNSName     = 253
	maxSubjectPart = 256
)

var safeName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)

// ValidateName refuses a name that is not safe as one segment of a path, of a
// secret's name and of an IAM resource. what says whose name it is.
func ValidateName(what, name string) error {
	if !safeName.MatchString(name) || strings.Contains(name, "..") {
		return fmt.Errorf("the %s name %.80q cannot be part of a path or a secret's name; "+
			"use 1 to 63 letters, digits, '-', '_' and single '.', starting and ending with a letter or digit", what, name)
	}
	return nil
}

// dnsName allows underscores, and a wildcard as the first label.
var dnsName = regexp.MustCompile(`^(\*\.)?(\w([\w-]{0,61}\w)?\.)*\w([\w-]{0,61}\w)?$`)

// ValidateDNSName refuses a name that no TLS client would match.
func ValidateDNSName(name string) error {
	if _, err := netip.ParseAddr(name); err == nil {
		return fmt.Errorf("%.80q is an IP address, and clients look for those among the IP addresses only; move it there", name)
	}
	wellFormed := len(name) <= maxDNSName && dnsName.MatchString(name)
	lastLabel := name[strings.LastIndex(name, ".")+1:]
	mistypedAddress := strings.Trim(lastLabel, "0123456789") == ""
	if !wellFormed || mistypedAddress {
		return fmt.Errorf("%.80q is not a DNS name; give labels of ASCII letters, digits and '-' between single dots, "+
			"at most 253 characters, with no scheme, port or final dot, and '*' only as the whole first label", name)
	}
	return nil
}

// ParseAddress reads an IP address that a certificate can hold.
func ParseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%.80q is not an IP address; give one such as 10.0.0.1 or fd00::1, without port, zone or prefix length", text)
	}
	return address.Unmap(), nil
}

// ValidateSubjectPart refuses text that cannot be a user's or a group's name.
func ValidateSubjectPart(text string) error {
	switch {
	case text == "":
		return errors.New("the name is empty; give one, or leave it out")
	case len(text) > maxSubjectPart:
		return fmt.Errorf("the name is longer than %d bytes; use a shorter one", maxSubjectPart)
	case hasOuterSpace(text) || !isPrintable(text):
		return fmt.Errorf("the name %.80q has white space at an end, or an unprintable character; remove it", text)
	}
	return nil
}

func hasOuterSpace(text string) bool { return strings.TrimSpace(text) != text }

func isPrintable(text string) bool {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unprintable)
}

// checkEach returns a *RefusalError for the first of names that fails check.
func checkEach(argument string, check func(string) error, names ...string) error {
	for _, name := range names {
		if err := check(name); err != nil {
			return refuseBecause(argument, "Unusable name", err)
		}
	}
	return nil
}
