package secretsmanager

import "github.com/k3spki/terraform-provider-k3spki/internal/store"

var _ store.VersionLimiter = (*Store)(nil)

// VersionsPerDay implements store.VersionLimiter. A secret has at most 100
// versions, and none that is younger than 24 hours is removed.
func (*Store) VersionsPerDay() int { return 100 }
