package vault

import (
	"errors"
	"regexp"
)

var mountPattern = regexp.MustCompile(`^\w([\w.-]*\w)?(/\w([\w.-]*\w)?)*$`)

// CheckMount accepts a mount's path that is safe in a URL and in a policy.
func CheckMount(mount string) error {
	if !mountPattern.MatchString(mount) {
		return errors.New(`a mount is a path such as "kv" or "team/kv": use letters, digits and _.- with single slashes between parts`)
	}
	return nil
}
