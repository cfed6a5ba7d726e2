// Package secretsmanager keeps secrets in AWS Secrets Manager, under
// PREFIX/NAME.
//
// Reading needs secretsmanager:GetSecretValue and DescribeSecret. Writing adds
// CreateSecret and PutSecretValue. Settings add TagResource, UntagResource,
// UpdateSecret, ReplicateSecretToRegions and RemoveRegionsFromReplication, each
// only where it has something to change. List, Delete and Restore add
// ListSecrets, DeleteSecret and RestoreSecret.
//
// Secrets Manager is eventually consistent, so one reply can lag behind another.
// Most loops in this package repeat a call until two replies agree.
package secretsmanager

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Scheme is the address of this store. It takes no argument.
const Scheme = "secretsmanager"

// Config says where the secrets are and how to reach them. Whatever is empty
// comes from AWS's usual environment variables and files.
type Config struct {
	Prefix     string
	Region     string
	Profile    string
	AssumeRole *AssumeRole
	// AllowedAccounts, unless empty, has the only AWS accounts that may be used.
	AllowedAccounts []string
	Settings        store.Settings
	// Logger gets a message for each retry, and never a value. It may be nil.
	Logger *slog.Logger
	// Backoff is the longest wait before the first retry. Later waits are
	// multiples of it. The default is 50 ms.
	Backoff time.Duration
}

// Store is a store.Store in Secrets Manager.
type Store struct {
	config Config
	// awsConfig is what New loaded. It may lack a region.
	awsConfig aws.Config

	// mu guards clients, which is nil until the first call.
	mu      sync.Mutex
	clients *clients

	// account is the AWS account's id, taken from the first ARN in a reply.
	account atomic.Pointer[string]
	// askingSTS lets one caller ask for all, and guards accountFromSTS.
	askingSTS      sync.Mutex
	accountFromSTS string
}

var (
	_ store.Replicating = (*Store)(nil)
	_ store.Peeker      = (*Store)(nil)
	_ store.Locator     = (*Store)(nil)
)

// KeepsReplicas implements store.Replicating.
func (*Store) KeepsReplicas() {}

// New checks c and reads AWS's configuration files. It makes no network call.
func New(ctx context.Context, c Config) (*Store, error) {
	if err := store.CheckName(c.Prefix); err != nil {
		return nil, fmt.Errorf("name prefix: %w", err)
	}
	if err := c.checkRole(); err != nil {
		return nil, err
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Backoff = cmp.Or(c.Backoff, defaultBackoff)
	awsConfig, err := loadAWSConfig(ctx, c.Profile, c.Region)
	if err != nil {
		return nil, err
	}
	region := awsConfig.Region
	if region != "" && slices.Contains(c.Settings.ReplicaRegions, region) {
		return nil, fmt.Errorf("%s is the store's own region: take it out of the replica regions", region)
	}
	return &Store{config: c, awsConfig: awsConfig}, nil
}

// Location implements store.Store.
func (s *Store) Location(ctx context.Context) (string, error) {
	return s.locationWith(ctx, s.accountID)
}

// Locate implements store.Locator.
func (s *Store) Locate(ctx context.Context) (string, error) {
	return s.locationWith(ctx, s.askSTS)
}

func (s *Store) locationWith(ctx context.Context, findAccount func(context.Context) (string, error)) (string, error) {
	const activity = "finding the AWS account and region"
	c, err := s.connect(ctx)
	if err != nil {
		return "", fmt.Errorf("%s: %w", activity, err)
	}
	account, err := findAccount(ctx)
	if err := s.checkAnswer(ctx, err); err != nil {
		return "", fmt.Errorf("%s: %w", activity, err)
	}
	return fmt.Sprintf("%s:%s:%s:%s", Scheme, account, c.region, s.config.Prefix), nil
}

// withID calls do with a secret's id, which is its name after the prefix. It
// adds the activity and the id to any error.
func (s *Store) withID(activity, name string, do func(id string) error) error {
	if err := store.CheckName(name); err != nil {
		return fmt.Errorf("%s a secret: %w", activity, err)
	}
	id := s.config.Prefix + "/" + name
	if err := do(id); err != nil {
		return fmt.Errorf("%s secret %q: %w", activity, id, err)
	}
	return nil
}
