package secretsmanager

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	stageCurrent = "AWSCURRENT"
	actionGet    = "secretsmanager:GetSecretValue"
)

// Get implements store.Store. A secret that has a value costs one call, and
// one that has none costs two and no wait.
func (s *Store) Get(ctx context.Context, name string) (secret store.Secret, err error) {
	err = s.withID("reading", name, func(id string) error {
		if secret, err = s.readCurrent(ctx, id); err != nil || secret.Version != "" {
			return err
		}
		if secret, err = s.settle(ctx, id, secret); err == nil && secret.Version == "" {
			return store.ErrNotFound
		}
		return err
	})
	return secret, err
}

// Probe implements store.Store. It asks DescribeSecret, which has the last word
// on absence in Get too.
func (s *Store) Probe(ctx context.Context, name string) error {
	return s.withID("reading", name, func(id string) error {
		d, err := s.describeLive(ctx, id)
		if err == nil && !d.exists() {
			return store.ErrNotFound
		}
		return err
	})
}

// settle takes the result of a read, and reads again until DescribeSecret
// names the same version as current. The zero Secret stands for no value.
func (s *Store) settle(ctx context.Context, id string, secret store.Secret) (store.Secret, error) {
	for b := s.backoff(id); ; {
		d, err := s.describeLive(ctx, id)
		if err != nil {
			return store.Secret{}, err
		}
		if d.current() == secret.Version {
			return secret, nil
		}
		if err := b.lag(ctx, "GetSecretValue and DescribeSecret disagree on the current version"); err != nil {
			return store.Secret{}, err
		}
		if secret, err = s.readCurrent(ctx, id); err != nil {
			return store.Secret{}, err
		}
		// What was described before the wait is confirmed as well as it can be.
		if secret.Version != "" && d.current() == secret.Version {
			return secret, nil
		}
	}
}

// readCurrent always names the stage: a policy with a condition on it denies a
// request that leaves it out.
func (s *Store) readCurrent(ctx context.Context, id string) (store.Secret, error) {
	secret, _, err := s.read(ctx, &sm.GetSecretValueInput{SecretId: &id, VersionStage: aws.String(stageCurrent)})
	return secret, err
}

// read returns a version and whether it is current, or the zero Secret if the
// reply was "not found".
func (s *Store) read(ctx context.Context, in *sm.GetSecretValueInput) (store.Secret, bool, error) {
	out, err := call(ctx, s, actionGet, *in.SecretId, func(ctx context.Context, c *clients) (*sm.GetSecretValueOutput, error) {
		return c.secrets.GetSecretValue(ctx, in)
	})
	if hasCode(err, codeNotFound) {
		return store.Secret{}, false, nil
	}
	if err != nil {
		return store.Secret{}, false, err
	}
	if aws.ToString(out.VersionId) == "" {
		return store.Secret{}, false, errors.New("the reply names no version: check that the endpoint is Secrets Manager's")
	}
	s.noteARN(out.ARN)
	secret := store.Secret{Value: out.SecretBinary, Version: store.Version(*out.VersionId), ARN: aws.ToString(out.ARN)}
	if out.SecretString != nil {
		secret.Value = []byte(*out.SecretString)
	}
	return secret, slices.Contains(out.VersionStages, stageCurrent), nil
}

// A description is all of a secret but its value. It is zero for an absent one.
type description struct{ sm.DescribeSecretOutput }

func (d *description) exists() bool    { return d.ARN != nil }
func (d *description) scheduled() bool { return d.DeletedDate != nil }

func (d *description) current() store.Version {
	for version, stages := range d.VersionIdsToStages {
		if slices.Contains(stages, stageCurrent) {
			return store.Version(version)
		}
	}
	return ""
}

func (s *Store) describe(ctx context.Context, id string) (*description, error) {
	out, err := call(ctx, s, "secretsmanager:DescribeSecret", id, func(ctx context.Context, c *clients) (*sm.DescribeSecretOutput, error) {
		return c.secrets.DescribeSecret(ctx, &sm.DescribeSecretInput{SecretId: &id})
	})
	if hasCode(err, codeNotFound) {
		return &description{}, nil
	}
	if err != nil {
		return nil, err
	}
	s.noteARN(out.ARN)
	return &description{*out}, nil
}

// describeLive is describe for callers to which a scheduled secret is an error.
func (s *Store) describeLive(ctx context.Context, id string) (*description, error) {
	d, err := s.describe(ctx, id)
	if err == nil && d.scheduled() {
		return nil, errScheduled
	}
	return d, err
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) ([]string, error) {
	var names []string
	err := s.withID("listing below", dir, func(id string) error {
		in := &sm.ListSecretsInput{
			Filters:                []types.Filter{{Key: types.FilterNameStringTypeName, Values: []string{id + "/"}}},
			IncludePlannedDeletion: aws.Bool(true),
			MaxResults:             aws.Int32(100),
		}
		for {
			page, err := call(ctx, s, "secretsmanager:ListSecrets", id, func(ctx context.Context, c *clients) (*sm.ListSecretsOutput, error) {
				return c.secrets.ListSecrets(ctx, in)
			})
			if err != nil {
				return err
			}
			for _, entry := range page.SecretList {
				// The filter is a search, and may match more than the prefix.
				if rest, ok := strings.CutPrefix(aws.ToString(entry.Name), id+"/"); ok && store.CheckName(dir+"/"+rest) == nil {
					s.noteARN(entry.ARN)
					names = append(names, dir+"/"+rest)
				}
			}
			if in.NextToken = page.NextToken; aws.ToString(in.NextToken) == "" {
				return nil
			}
		}
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
