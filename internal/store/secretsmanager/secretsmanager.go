// Package secretsmanager keeps secrets in AWS Secrets Manager, under
// PREFIX/NAME.
//
// Reading needs secretsmanager:GetSecretValue and DescribeSecret. Writing adds
// CreateSecret and PutSecretValue. Settings add TagResource, UntagResource,
// UpdateSecret, ReplicateSecretToRegions and RemoveRegionsFromReplication, each
// only where it has something to change. List, Delete and Restore add
// ListSecrets, DeleteSecret and RestoreSecret.
package secretsmanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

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
	Settings   store.Settings
	// Logger hears of each retry, and never of a value. It may be nil.
	Logger *slog.Logger
	// Backoff is the wait before a first retry, which later ones are multiples
	// of. The default is 50 ms.
	Backoff time.Duration
}

// AssumeRole is a role to take on with the credentials that were found.
type AssumeRole struct {
	RoleARN string
	// SessionName is "k3spki" by default.
	SessionName string
	ExternalID  string
	// Duration is 15 minutes by default. Sessions are renewed as they end.
	Duration time.Duration
}

// Store is a store.Store in Secrets Manager.
type Store struct {
	config Config

	mu      sync.Mutex
	base    aws.Config
	clients *clients

	// account is learnt from the first ARN seen.
	account atomic.Pointer[string]
}

var _ store.Store = (*Store)(nil)

type clients struct {
	region      string
	credentials aws.CredentialsProvider
	secrets     *sm.Client
	sts         *sts.Client
}

// New checks c and reads AWS's configuration files. It makes no network call.
func New(ctx context.Context, c Config) (*Store, error) {
	if err := store.CheckName(c.Prefix); err != nil {
		return nil, fmt.Errorf("name prefix: %w", err)
	}
	if c.AssumeRole != nil {
		if err := c.AssumeRole.check(); err != nil {
			return nil, fmt.Errorf("assume role: %w", err)
		}
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Backoff = cmp.Or(c.Backoff, defaultBackoff)
	base, err := load(ctx, c.Profile, c.Region)
	if err != nil {
		return nil, err
	}
	if slices.Contains(c.Settings.ReplicaRegions, base.Region) && base.Region != "" {
		return nil, fmt.Errorf("%s is the store's own region: take it out of the replica regions", base.Region)
	}
	return &Store{config: c, base: base}, nil
}

func (r *AssumeRole) check() error {
	if !arn.IsARN(r.RoleARN) {
		return fmt.Errorf("%q is not an ARN such as arn:aws:iam::123456789012:role/pki", r.RoleARN)
	}
	if r.Duration != 0 && (r.Duration < 15*time.Minute || r.Duration > 12*time.Hour) {
		return fmt.Errorf("a session of %s is not possible: choose 15m to 12h", r.Duration)
	}
	return nil
}

func load(ctx context.Context, profile, region string) (aws.Config, error) {
	base, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(profile),
		config.WithRegion(region),
		config.WithAppID("k3spki"),
		config.WithLogger(logging.Nop{}),
		// The "auto" mode would ask the instance metadata service here.
		config.WithDefaultsMode(aws.DefaultsModeStandard),
		// Store.call does the retrying, without the SDK's quota on retries.
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
	)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	return base, nil
}

// connect builds the clients on first use, since finding the region may take a
// network call. A failure is not remembered.
func (s *Store) connect(ctx context.Context) (*clients, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients != nil {
		return s.clients, nil
	}
	cfg := s.base
	if cfg.Region == "" {
		region, err := instanceRegion(ctx, cfg)
		if err != nil {
			return nil, err
		}
		// Loading again gives the region to the credential chain's own clients.
		if cfg, err = load(ctx, s.config.Profile, region); err != nil {
			return nil, err
		}
	}
	if role := s.config.AssumeRole; role != nil {
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), role.RoleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(role.SessionName, "k3spki")
			o.ExternalID = optional(role.ExternalID)
			o.Duration = role.Duration
		}))
	}
	s.clients = &clients{region: cfg.Region, credentials: cfg.Credentials, secrets: sm.NewFromConfig(cfg), sts: sts.NewFromConfig(cfg)}
	return s.clients, nil
}

func instanceRegion(ctx context.Context, cfg aws.Config) (string, error) {
	const advice = "no AWS region is set: set the region or AWS_REGION, or use a directory store (file:PATH)"
	out, err := imds.NewFromConfig(cfg).GetRegion(ctx, nil)
	switch {
	case err != nil && transient(err):
		// On a node that is still booting, a later try may succeed.
		return "", fmt.Errorf("%w: %s (instance metadata: %w)", store.ErrUnavailable, advice, err)
	case err != nil:
		return "", fmt.Errorf("%s (instance metadata: %w)", advice, err)
	case out.Region == "":
		return "", errors.New(advice)
	}
	return out.Region, nil
}

// Location implements store.Store. It asks STS for the account only if no
// secret has shown it yet.
func (s *Store) Location(ctx context.Context) (string, error) {
	c, err := s.connect(ctx)
	if err == nil && s.account.Load() == nil {
		var out *sts.GetCallerIdentityOutput
		out, err = call(ctx, s, "sts:GetCallerIdentity", "", func(ctx context.Context, c *clients) (*sts.GetCallerIdentityOutput, error) {
			return c.sts.GetCallerIdentity(ctx, nil)
		})
		if err == nil {
			s.account.CompareAndSwap(nil, aws.String(aws.ToString(out.Account)))
		}
	}
	if err != nil {
		return "", fmt.Errorf("finding the AWS account and region: %w", err)
	}
	return fmt.Sprintf("secretsmanager:%s:%s:%s", *s.account.Load(), c.region, s.config.Prefix), nil
}

func (s *Store) noteARN(text *string) {
	if parsed, err := arn.Parse(aws.ToString(text)); err == nil {
		s.account.CompareAndSwap(nil, &parsed.AccountID)
	}
}

// withID runs do on the full name of a secret, and gives its error a context.
func (s *Store) withID(doing, name string, do func(id string) error) error {
	if err := store.CheckName(name); err != nil {
		return fmt.Errorf("%s a secret: %w", doing, err)
	}
	id := s.config.Prefix + "/" + name
	if err := do(id); err != nil {
		return fmt.Errorf("%s secret %q: %w", doing, id, err)
	}
	return nil
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
