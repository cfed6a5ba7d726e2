package config

import (
	"fmt"
	"time"
)

// DefaultVersion is the release that the stand-in acts as unless told otherwise.
const DefaultVersion = "v1.34.3"

// A Release is the month in which a version came out. k3s patches all its
// minor lines together, so the month decides how a version behaves.
type Release int

func month(year int, m time.Month) Release { return Release(year*12 + int(m)) }

// anchors holds, for each minor line, a patch and its month. Patches are monthly.
var anchors = map[int]struct {
	patch int
	month Release
}{
	22: {4, month(2021, time.November)},
	23: {17, month(2023, time.February)},
	24: {11, month(2023, time.February)},
	25: {7, month(2023, time.February)},
	26: {2, month(2023, time.February)},
	27: {7, month(2023, time.October)},
	28: {3, month(2023, time.October)},
	29: {9, month(2024, time.September)},
	30: {5, month(2024, time.September)},
	31: {1, month(2024, time.September)},
	32: {5, month(2025, time.May)},
	33: {1, month(2025, time.May)},
	34: {1, month(2025, time.September)},
}

// ParseRelease dates a version such as v1.31.1+k3s1.
func ParseRelease(version string) (Release, error) {
	var minor, patch int
	if _, err := fmt.Sscanf(version, "v1.%d.%d", &minor, &patch); err != nil || minor < 22 {
		return 0, fmt.Errorf("STANDIN_VERSION %q is not v1.22.0 or a later version", version)
	}
	if anchor, ok := anchors[minor]; ok {
		return anchor.month + Release(patch-anchor.patch), nil
	}
	return month(2026, time.January), nil
}

// ComparesAtStart reports whether every start checks the disk against the
// datastore. Before, a stamp file skips that, and a missing file is made anew.
func (r Release) ComparesAtStart() bool { return r >= month(2021, time.November) }

// HasListenerTrigger reports whether tls/dynamic-cert-regenerate does anything.
func (r Release) HasListenerTrigger() bool { return r >= month(2021, time.December) }

// RotatesCA reports whether "certificate rotate-ca" exists.
func (r Release) RotatesCA() bool { return r >= month(2023, time.February) }

// RotatesToken reports whether "token rotate" exists.
func (r Release) RotatesToken() bool { return r >= month(2023, time.October) }

// TakesPartialUpload reports whether rotate-ca works with only some files.
func (r Release) TakesPartialUpload() bool { return r >= month(2024, time.September) }

// CorruptsCredentials reports whether rotate-ca stores an empty passwd and
// ipsec.psk, after which no server starts.
func (r Release) CorruptsCredentials() bool { return r == month(2024, time.September) }

// SignsRequests reports whether nodes make their own keys. Before, a server
// sends every node the same ones.
func (r Release) SignsRequests() bool { return r >= month(2025, time.January) }

// BootstrapsFromDatastore reports whether /server-bootstrap reads the
// datastore. Before, it answers from disk.
func (r Release) BootstrapsFromDatastore() bool { return r >= month(2025, time.March) }

// RenewalWindow is how long before its end a leaf is issued again.
func (r Release) RenewalWindow() time.Duration {
	if r >= month(2025, time.May) {
		return 120 * day
	}
	return 90 * day
}

// HasAutumnFixes reports whether rotate-ca asks for a new listener
// certificate, token rotation checks the new token first, and leaves start an
// hour ago rather than with their CA.
func (r Release) HasAutumnFixes() bool { return r >= month(2025, time.October) }
