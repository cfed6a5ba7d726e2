// Package store defines versioned storage for small secrets. A write succeeds
// only if the secret has not changed since the writer read it. A store knows
// nothing of what the bytes mean.
//
// Each back end is a package below this one, with a row in package open.
package store

import (
	"context"
	"errors"
)

// MaxSize is the largest value, in bytes. It is Secrets Manager's limit, and
// every back end enforces it so that a cluster can move between them.
const MaxSize = 65536

// Errors that callers branch on. A back end wraps them with the secret's name,
// the cause and the way out.
var (
	// ErrNotFound is the only error that means "absent".
	ErrNotFound = errors.New("secret does not exist")
	// ErrConflict means that another writer came first: read and decide again.
	ErrConflict = errors.New("secret was changed by another writer")
	// ErrRolledBack means that Write.Supersedes refused the write. The error is
	// also an ErrConflict, but reading again will not help.
	ErrRolledBack = errors.New("secret was rolled back to an earlier version")
	// ErrScheduled means that the secret is scheduled for deletion.
	ErrScheduled = errors.New("secret is scheduled for deletion")
	// ErrDenied covers missing credentials, refused access and an unusable encryption key.
	ErrDenied = errors.New("access denied")
	// ErrKeyUnusable means that the secret's encryption key is disabled, deleted or
	// denied. The error is also an ErrDenied.
	ErrKeyUnusable = errors.New("the secret's KMS key cannot be used")
	// ErrUnavailable means that the store was unreachable, throttled or
	// inconsistent for as long as the back end kept trying.
	ErrUnavailable = errors.New("store is unavailable")
)

// Version names one value of a secret. The zero Version stands for no value.
type Version string

// Secret is the current value of a secret.
type Secret struct {
	Value   []byte
	Version Version
	// ARN is the secret's address in its back end: an ARN, or a file's path.
	ARN string
}

// Write is a conditional write.
type Write struct {
	Value []byte
	// Base is the version that the writer read, or zero if it found none.
	Base Version
	// Supersedes is called if Base is current only because someone rolled the
	// secret back. It gets the newest value that was written after Base, and
	// reports whether Value may replace it. If it is nil, the write is refused.
	Supersedes func(newest []byte) bool
}

// Settings are the properties of a secret other than its value.
type Settings struct {
	KMSKeyID       string            `json:"kms_key_id,omitempty"`
	Tags           map[string]string `json:"tags,omitempty"`
	ReplicaRegions []string          `json:"replica_regions,omitempty"`
}

// Description is what a store tells of a secret without giving its value.
type Description struct {
	// Version is the one that Get returns. It differs for another value even if
	// the secret was deleted for good and made again. Callers only compare it.
	Version Version
	// ARN is that of Secret.
	ARN string
	// Settings are those that the secret has now. A failed replica is left out.
	Settings Settings
	// Lacks is the part of the store's own Settings that the secret does not
	// have. It leaves out any that the back end has no use for.
	Lacks Settings
	// ReplicaOf names where the original is, if the secret is a replica and so
	// takes no writes.
	ReplicaOf string
}

// Store holds secrets under slash-separated names such as "prod/roots", which
// are relative to the name prefix that the store was opened with. It is safe
// for concurrent use.
type Store interface {
	// Get returns the current value, which may lag behind a recent write.
	Get(ctx context.Context, name string) (Secret, error)
	// Probe returns ErrNotFound if there is no such secret. It takes one call and
	// does not need the value. If it succeeds, Get may still fail.
	Probe(ctx context.Context, name string) error
	// Describe returns the current version and the settings. It takes one call,
	// which a caller who may not read the value can be allowed. Like Get, it may
	// lag, and returns ErrNotFound for a secret that has no value.
	Describe(ctx context.Context, name string) (Description, error)
	// Put writes if the secret is still at w.Base, and returns once the new
	// value reads back as current. A new secret gets the store's Settings.
	// Writing the value that is already current succeeds, whatever the Base.
	Put(ctx context.Context, name string, w Write) (Secret, error)
	// Configure gives an existing secret the store's Settings. It removes a tag,
	// replica or key only if previous lists it, so what others added is kept.
	Configure(ctx context.Context, name string, previous Settings) error
	// List returns the sorted names below "dir/", scheduled ones included, or
	// all names if dir is empty. It may miss a secret created in the last few minutes.
	List(ctx context.Context, dir string) ([]string, error)
	// Delete schedules a secret for deletion after the given number of days.
	// Deleting a scheduled secret changes nothing.
	Delete(ctx context.Context, name string, days int) error
	// Restore undoes Delete. Restoring a live secret changes nothing.
	Restore(ctx context.Context, name string) error
	// Location identifies the place that names resolve in, prefix included:
	// "file:/srv/pki/k3spki" or "secretsmanager:123456789012:eu-west-1:k3spki".
	Location(ctx context.Context) (string, error)
}

// ManualRemoval is a Store that keeps a deleted secret until someone removes it.
type ManualRemoval interface {
	// RemovalCommand returns the command that removes a secret for good.
	RemovalCommand(name string) string
}

// Peeker is a Store whose Get takes a second call to be sure that a secret is absent.
type Peeker interface {
	// Peek is Get in one call. It may miss a secret that was created a moment ago,
	// so its ErrNotFound must never lead to a write.
	Peek(ctx context.Context, name string) (Secret, error)
}

// Locator is a Store whose Location may be known only from what it has read.
type Locator interface {
	// Locate is Location, but succeeds or fails whatever was read before.
	Locate(ctx context.Context) (string, error)
}

// Replicating is a Store whose secrets may be replicas. See Description.ReplicaOf.
type Replicating interface {
	Store
	// KeepsReplicas does nothing. It marks the back end.
	KeepsReplicas()
}
