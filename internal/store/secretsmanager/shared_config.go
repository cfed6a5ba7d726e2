package secretsmanager

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// ErrNoRegion means that neither the settings nor instance metadata give a region.
var ErrNoRegion = errors.New("no AWS region is set")

// AWSConfig returns the credentials and region that a store with c would use, for
// a client of another service. fallbackRegion, if set, takes the place of
// asking instance metadata when no region is configured.
func AWSConfig(ctx context.Context, c Config, fallbackRegion string) (aws.Config, error) {
	if err := c.checkRole(); err != nil {
		return aws.Config{}, err
	}
	cfg, err := loadAWSConfig(ctx, c.Profile, c.Region)
	if err != nil {
		return aws.Config{}, err
	}
	return c.withRegionAndRole(ctx, cfg, func(ctx context.Context, cfg aws.Config) (string, error) {
		if fallbackRegion != "" {
			return fallbackRegion, nil
		}
		region, err := instanceRegion(ctx, cfg)
		if err != nil {
			return "", ErrNoRegion // The store's advice does not fit another service.
		}
		return region, nil
	})
}
