package k3s

import (
	"fmt"
	"regexp"
	"strconv"
)

// Release is a version of k3s or RKE2. The two share their numbers.
type Release struct{ minor, patch int }

var versionNumber = regexp.MustCompile(`\bv1\.(\d{1,4})\.(\d{1,4})\b`)

// ParseRelease finds the release in text such as the output of `k3s --version`.
func ParseRelease(text string) (Release, bool) {
	found := versionNumber.FindStringSubmatch(text)
	if found == nil {
		return Release{}, false
	}
	minor, _ := strconv.Atoi(found[1])
	patch, _ := strconv.Atoi(found[2])
	return Release{minor: minor, patch: patch}, true
}

func (r Release) String() string { return fmt.Sprintf("v1.%d.%d", r.minor, r.patch) }

// fix is the first release of each minor line that has a change, oldest line
// first. Later lines have it from their start.
type fix []Release

var (
	// tokenRotation added tokenRotate in k3s-io/k3s, pkg/server/handlers/token.go.
	tokenRotation = fix{{minor: 25, patch: 15}, {minor: 26, patch: 10}, {minor: 27, patch: 7}, {minor: 28, patch: 3}}
	// soundRotateCA fills in from the disk what a call leaves out. See
	// defaultBootstrap in k3s-io/k3s, pkg/server/handlers/cert.go.
	soundRotateCA = fix{{minor: 28, patch: 15}, {minor: 29, patch: 10}, {minor: 30, patch: 6}, {minor: 31, patch: 2}}
	// bootstrapFromStore gives a peer the datastore's files, not the disk's. See
	// serveBootstrap in k3s-io/k3s, pkg/cluster/bootstrap.go.
	bootstrapFromStore = fix{{minor: 29, patch: 15}, {minor: 30, patch: 11}, {minor: 31, patch: 7}, {minor: 32, patch: 3}}
)

// check fails with the upgrade to make if r lacks the fix.
func (f fix) check(r Release, problem string) error {
	for _, first := range f {
		olderLine := r.minor < first.minor
		olderPatch := r.minor == first.minor && r.patch < first.patch
		if olderLine || olderPatch {
			return fmt.Errorf("in %s %s; upgrade every server to %s or later", r, problem, first)
		}
		if r.minor == first.minor {
			break
		}
	}
	return nil
}

// CheckTokenRotation fails if r cannot rotate the server token.
func (r Release) CheckTokenRotation() error {
	return tokenRotation.check(r, "the server token cannot be rotated")
}

// CheckRotateCA fails if rotate-ca would harm a cluster on r, or do nothing.
// With embedded etcd, servers take their bootstrap data from each other.
func (r Release) CheckRotateCA(embeddedEtcd bool) error {
	if embeddedEtcd {
		if err := bootstrapFromStore.check(r, "a restarting server takes its CAs from a peer's disk, so rotate-ca has no effect or corrupts the stored passwords"); err != nil {
			return err
		}
	}
	return soundRotateCA.check(r, "rotate-ca is missing, refuses a partial change, or corrupts the stored passwords so that no server starts again")
}
