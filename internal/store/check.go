package store

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// DefaultPrefix is the name prefix of a store for which none is set.
const DefaultPrefix = "k3spki"

// The shortest and longest recovery window of Delete. They are Secrets Manager's.
const (
	MinRecoveryDays = 7
	MaxRecoveryDays = 30
)

const (
	// maxName lets a prefix, a slash and a name fit Secrets Manager's 512 characters.
	maxName = 255
	// maxSegment lets a file name hold a segment and the directory store's longest suffix.
	maxSegment = 200
)

var segmentPattern = regexp.MustCompile(`^[A-Za-z0-9_+=@-]([A-Za-z0-9_+=.@-]*[A-Za-z0-9_+=@-])?$`)

// CheckName accepts a name or name prefix that is safe both as a relative path
// and as a Secrets Manager name.
func CheckName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("a name of %d characters is too long: the limit is %d", len(name), maxName)
	}
	for segment := range strings.SplitSeq(name, "/") {
		if len(segment) > maxSegment {
			return fmt.Errorf("%q has a part of more than %d characters: shorten it", name, maxSegment)
		}
		if !segmentPattern.MatchString(segment) {
			return fmt.Errorf("%q is not a valid name: use letters, digits and _+=.@- with single slashes between parts, and no dot at either end of a part", name)
		}
	}
	return nil
}

// Folder returns what the names below dir start with. An empty dir is the whole store.
func Folder(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	return dir + "/", CheckName(dir)
}

// CheckValue accepts a value that every back end stores unaltered.
func CheckValue(value []byte) error {
	switch {
	case len(value) == 0:
		return errors.New("the value is empty")
	case len(value) > MaxSize:
		return fmt.Errorf("the value is %d bytes and a secret holds at most %d", len(value), MaxSize)
	case !utf8.Valid(value):
		return errors.New("the value is not UTF-8 text")
	}
	return nil
}

// CheckRecoveryDays accepts a recovery window that Delete can use.
func CheckRecoveryDays(days int) error {
	if days < MinRecoveryDays || days > MaxRecoveryDays {
		return fmt.Errorf("a recovery window of %d days is not possible: choose %d to %d", days, MinRecoveryDays, MaxRecoveryDays)
	}
	return nil
}
