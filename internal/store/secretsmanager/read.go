package secretsmanager

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Get implements store.Store. A secret that has a value costs one call. One
// that has none costs two calls, and no wait.
func (s *Store) Get(ctx context.Context, name string) (store.Secret, error) {
	return s.readWith(ctx, name, s.get)
}

// Peek implements store.Peeker.
func (s *Store) Peek(ctx context.Context, name string) (store.Secret, error) {
	return s.readWith(ctx, name, s.peek)
}

func (s *Store) readWith(ctx context.Context, name string, read func(context.Context, string) (store.Secret, error)) (secret store.Secret, err error) {
	err = s.withID("reading", name, func(id string) error {
		secret, err = read(ctx, id)
		return s.checkAnswer(ctx, err)
	})
	if err != nil {
		return store.Secret{}, err
	}
	return secret, nil
}

func (s *Store) peek(ctx context.Context, id string) (store.Secret, error) {
	secret, err := s.readCurrent(ctx, id)
	if err == nil && secret.Version == "" {
		return store.Secret{}, store.ErrNotFound
	}
	return secret, err
}

func (s *Store) get(ctx context.Context, id string) (store.Secret, error) {
	secret, err := s.readCurrent(ctx, id)
	if err != nil {
		return store.Secret{}, err
	}
	if secret.Version != "" {
		return secret, nil
	}
	// "Not found" may be a stale reply, so DescribeSecret has to agree.
	secret, err = s.crossCheck(ctx, id, secret)
	if err != nil {
		return store.Secret{}, err
	}
	if secret.Version == "" {
		return store.Secret{}, store.ErrNotFound
	}
	return secret, nil
}

// Probe implements store.Store. It asks DescribeSecret, which also decides for
// Get whether a secret is absent.
func (s *Store) Probe(ctx context.Context, name string) error {
	return s.withID("reading", name, func(id string) error {
		d, err := s.describeLive(ctx, id)
		if err != nil {
			return err
		}
		if !d.exists() {
			return store.ErrNotFound
		}
		return nil
	})
}

// crossCheck takes the result of a read, and reads again until DescribeSecret
// names the same version as current. The zero Secret stands for no value.
func (s *Store) crossCheck(ctx context.Context, id string, secret store.Secret) (store.Secret, error) {
	retry := s.newBackoff(id)
	for {
		d, err := s.describeLive(ctx, id)
		if err != nil {
			return store.Secret{}, err
		}
		described := d.currentVersion()
		if described == secret.Version {
			return secret, nil
		}
		if err := retry.waitForConsistency(ctx, "GetSecretValue and DescribeSecret disagree on the current version"); err != nil {
			return store.Secret{}, err
		}
		secret, err = s.readCurrent(ctx, id)
		if err != nil {
			return store.Secret{}, err
		}
		// If the read has caught up, describing the secret again would prove no more.
		if secret.Version != "" && described == secret.Version {
			return secret, nil
		}
	}
}

// readCurrent always names the stage, because an IAM policy with a condition on
// the stage denies a request that leaves it out.
func (s *Store) readCurrent(ctx context.Context, id string) (store.Secret, error) {
	secret, _, err := s.read(ctx, &sm.GetSecretValueInput{SecretId: &id, VersionStage: aws.String(stageCurrent)})
	return secret, err
}

// read returns the zero Secret if the reply was "not found".
func (s *Store) read(ctx context.Context, in *sm.GetSecretValueInput) (secret store.Secret, isCurrent bool, err error) {
	out, err := call(ctx, s, actionGet, *in.SecretId, (*sm.Client).GetSecretValue, in)
	if hasCode(err, codeNotFound) {
		return store.Secret{}, false, nil
	}
	if err != nil {
		return store.Secret{}, false, err
	}
	if aws.ToString(out.VersionId) == "" {
		return store.Secret{}, false, errors.New("the reply names no version: check that the endpoint is Secrets Manager's")
	}
	s.rememberAccount(out.ARN)
	secret = store.Secret{Value: out.SecretBinary, Version: store.Version(*out.VersionId), ARN: aws.ToString(out.ARN)}
	if out.SecretString != nil {
		secret.Value = []byte(*out.SecretString)
	}
	return secret, slices.Contains(out.VersionStages, stageCurrent), nil
}

// List implements store.Store. A listing can be five minutes behind.
// See aws/aws-sdk-go-v2, service/secretsmanager/api_op_ListSecrets.go.
func (s *Store) List(ctx context.Context, dir string) ([]string, error) {
	folder, err := store.Folder(dir)
	if err != nil {
		return nil, fmt.Errorf("listing secrets: %w", err)
	}
	id := path.Join(s.config.Prefix, dir)
	names, err := s.list(ctx, id, folder)
	if err != nil {
		return nil, fmt.Errorf("listing the secrets below %q: %w", id, err)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// list returns the names in a folder, whose id is given, from all pages.
func (s *Store) list(ctx context.Context, id, folder string) ([]string, error) {
	in := &sm.ListSecretsInput{
		Filters:                []types.Filter{{Key: types.FilterNameStringTypeName, Values: []string{id + "/"}}},
		IncludePlannedDeletion: aws.Bool(true),
		MaxResults:             aws.Int32(100),
	}
	var names []string
	for {
		page, err := call(ctx, s, actionList, id, (*sm.Client).ListSecrets, in)
		if err != nil {
			return nil, err
		}
		for _, entry := range page.SecretList {
			// The filter is a search, and may match more than the prefix.
			rest, isBelow := strings.CutPrefix(aws.ToString(entry.Name), id+"/")
			name := folder + rest
			if isBelow && store.CheckName(name) == nil {
				s.rememberAccount(entry.ARN)
				names = append(names, name)
			}
		}
		if aws.ToString(page.NextToken) == "" {
			return names, nil
		}
		in.NextToken = page.NextToken
	}
}
