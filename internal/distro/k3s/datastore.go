package k3s

import "regexp"

var passwordInEndpoint = regexp.MustCompile(`://[^/@:]*:[^@]+@|password=`)

// HoldsPassword reports whether a value of datastore-endpoint has a password in it.
func HoldsPassword(endpoint string) bool { return passwordInEndpoint.MatchString(endpoint) }
