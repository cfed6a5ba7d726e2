package secretsmanager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// accountID asks STS only if no secret's ARN has shown the account yet.
func (s *Store) accountID(ctx context.Context) (string, error) {
	if known := s.account.Load(); known != nil {
		return *known, nil
	}
	return s.askSTS(ctx)
}

// askSTS returns the account of the credentials. It remembers the first answer.
func (s *Store) askSTS(ctx context.Context) (string, error) {
	s.askingSTS.Lock()
	defer s.askingSTS.Unlock()
	if s.accountFromSTS != "" {
		return s.accountFromSTS, nil
	}
	getIdentity := func(ctx context.Context, c *clients) (*sts.GetCallerIdentityOutput, error) {
		return c.sts.GetCallerIdentity(ctx, nil)
	}
	out, err := withRetries(ctx, s, actionGetIdentity, "", getIdentity)
	if err != nil {
		return "", err
	}
	account := aws.ToString(out.Account)
	s.accountFromSTS = account
	s.account.CompareAndSwap(nil, &account)
	return account, nil
}

// rememberAccount takes the account's id from a secret's ARN.
func (s *Store) rememberAccount(secretARN *string) {
	if parsed, err := arn.Parse(aws.ToString(secretARN)); err == nil {
		s.account.CompareAndSwap(nil, &parsed.AccountID)
	}
}

// checkAccount fails if the credentials are of an account that is not allowed.
func (s *Store) checkAccount(ctx context.Context) error {
	allowed := s.config.AllowedAccounts
	if len(allowed) == 0 {
		return nil
	}
	account, err := s.accountID(ctx)
	if err != nil {
		return fmt.Errorf("checking the AWS account: %w", err)
	}
	if !slices.Contains(allowed, account) {
		return fmt.Errorf("the credentials are of AWS account %s, and allowed_account_ids has only %s; check the profile and assume_role",
			account, strings.Join(allowed, ", "))
	}
	return nil
}

// checkAnswer returns err, the result of a read, unless it came from an account
// that is not allowed. Checking afterwards spares a call, as a reply names the account.
func (s *Store) checkAnswer(ctx context.Context, err error) error {
	answered := err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrScheduled)
	if !answered {
		return err
	}
	if refusal := s.checkAccount(ctx); refusal != nil {
		return refusal
	}
	return err
}
