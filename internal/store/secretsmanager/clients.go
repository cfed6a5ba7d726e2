package secretsmanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// The shortest and longest session that STS grants.
const (
	minSession = 15 * time.Minute
	maxSession = 12 * time.Hour
)

// AssumeRole is a role to assume with the credentials that were found.
type AssumeRole struct {
	RoleARN string
	// SessionName is "k3spki" by default.
	SessionName string
	ExternalID  string
	// Duration is 15 minutes by default. Sessions are renewed as they end.
	Duration time.Duration
}

func (c Config) checkRole() error {
	if c.AssumeRole == nil {
		return nil
	}
	if err := c.AssumeRole.check(); err != nil {
		return fmt.Errorf("assume role: %w", err)
	}
	return nil
}

func (r *AssumeRole) check() error {
	if !arn.IsARN(r.RoleARN) {
		return fmt.Errorf("%q is not an ARN such as arn:aws:iam::123456789012:role/pki", r.RoleARN)
	}
	inRange := minSession <= r.Duration && r.Duration <= maxSession
	if r.Duration != 0 && !inRange {
		return fmt.Errorf("a session of %s is not possible: choose 15m to 12h", r.Duration)
	}
	return nil
}

// credentials returns the role's credentials, which it gets with those of cfg.
func (r *AssumeRole) credentials(cfg aws.Config) aws.CredentialsProvider {
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), r.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(r.SessionName, "k3spki")
		o.ExternalID = nilIfEmpty(r.ExternalID)
		o.Duration = r.Duration
	})
	return aws.NewCredentialsCache(provider)
}

type clients struct {
	region      string
	credentials aws.CredentialsProvider
	secrets     *sm.Client
	sts         *sts.Client
}

func loadAWSConfig(ctx context.Context, profile, region string) (aws.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(profile),
		config.WithRegion(region),
		config.WithAppID("k3spki"),
		config.WithLogger(logging.Nop{}),
		// If the user chose the "auto" mode, loading would call instance metadata.
		// See resolveDefaultsModeOptions in aws/aws-sdk-go-v2, config/resolve.go.
		config.WithDefaultsMode(aws.DefaultsModeStandard),
		// withRetries does the retrying, without the SDK's quota on retries.
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
	)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	return cfg, nil
}

// connect builds the clients on first use, since finding the region may take a
// network call. After a failure, the next use tries again.
func (s *Store) connect(ctx context.Context) (*clients, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients != nil {
		return s.clients, nil
	}
	cfg, err := s.config.withRegionAndRole(ctx, s.awsConfig, instanceRegion)
	if err != nil {
		return nil, err
	}
	s.clients = &clients{
		region:      cfg.Region,
		credentials: cfg.Credentials,
		secrets:     sm.NewFromConfig(cfg),
		sts:         sts.NewFromConfig(cfg),
	}
	return s.clients, nil
}

// A regionFinder gives the region for a configuration that has none.
type regionFinder func(context.Context, aws.Config) (string, error)

// withRegionAndRole completes what loadAWSConfig returned for c.
func (c Config) withRegionAndRole(ctx context.Context, cfg aws.Config, findRegion regionFinder) (aws.Config, error) {
	if cfg.Region == "" {
		region, err := findRegion(ctx, cfg)
		if err != nil {
			return aws.Config{}, err
		}
		// Loading again gives the region to the credential chain's own clients.
		cfg, err = loadAWSConfig(ctx, c.Profile, region)
		if err != nil {
			return aws.Config{}, err
		}
	}
	if c.AssumeRole != nil {
		cfg.Credentials = c.AssumeRole.credentials(cfg)
	}
	return cfg, nil
}

// instanceRegion asks EC2's instance metadata service for the region.
func instanceRegion(ctx context.Context, cfg aws.Config) (string, error) {
	const advice = "no AWS region is set: set the region or AWS_REGION, or use a directory store (file:PATH)"
	out, err := imds.NewFromConfig(cfg).GetRegion(ctx, nil)
	switch {
	case err != nil && isTransient(err):
		// On a node that is still booting, a later try may succeed.
		return "", fmt.Errorf("%w: %s (instance metadata: %w)", store.ErrUnavailable, advice, err)
	case err != nil:
		return "", fmt.Errorf("%s (instance metadata: %w)", advice, err)
	case out.Region == "":
		return "", errors.New(advice)
	}
	return out.Region, nil
}

// nilIfEmpty leaves an empty parameter out of a request.
func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
