package store

// VersionLimiter is a Store that refuses a secret's writes beyond a number a day.
type VersionLimiter interface {
	// VersionsPerDay is that number.
	VersionsPerDay() int
}
