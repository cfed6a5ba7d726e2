package served

import (
	"fmt"
	"slices"
	"time"
)

// Keys are service-account keys, by their key ids.
type Keys struct {
	Signer string
	// Trusted is nil if the API server publishes no JWKS.
	Trusted []string
}

// Findings compares the keys that an API server has shown with those on its disk.
func (k Keys) Findings(disk Keys) []Finding {
	var findings []Finding
	add := func(kind Kind, format string, args ...any) {
		findings = append(findings, Finding{Kind: kind, Part: ServiceKeys, Text: fmt.Sprintf(format, args...)})
	}
	switch {
	case !slices.Contains(disk.Trusted, k.Signer):
		add(Unrecognized, "the API server signs tokens with a key that is not among this server's service keys (key id %.50q)", k.Signer)
	case k.Signer != disk.Signer:
		add(Stale, "the API server signs tokens with another of the service keys than its files say (key id %.50q), as if it had not been restarted", k.Signer)
	}
	if k.Trusted == nil {
		return findings
	}
	if extra := without(k.Trusted, disk.Trusted); len(extra) > 0 {
		add(Stale, "the API server accepts tokens from a key that is not among this server's service keys (key id %.50q)", extra[0])
	}
	if missing := without(disk.Trusted, k.Trusted); len(missing) > 0 {
		add(Stale, "the API server's JWKS lacks one of this server's service keys (key id %.50q)", missing[0])
	}
	return findings
}

func without(ids, others []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(others, id) })
}

// KeysGoodFor says how long an answer is used before another token is asked for. An
// API server reads its keys when it starts, but its pod may outlive the service's
// start. So one that differs is asked again, each time after twice as long.
func KeysGoodFor(agrees bool, uptime time.Duration) time.Duration {
	if agrees {
		return time.Hour
	}
	return min(max(uptime, 5*time.Second), time.Hour)
}
