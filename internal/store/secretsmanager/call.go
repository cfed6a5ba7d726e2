package secretsmanager

import (
	"context"
	"fmt"
	"time"

	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
)

// The IAM action of each call. Errors name it, so that the user knows what to allow.
const (
	actionCreate         = "secretsmanager:CreateSecret"
	actionDelete         = "secretsmanager:DeleteSecret"
	actionDescribe       = "secretsmanager:DescribeSecret"
	actionGet            = "secretsmanager:GetSecretValue"
	actionList           = "secretsmanager:ListSecrets"
	actionPut            = "secretsmanager:PutSecretValue"
	actionRemoveReplicas = "secretsmanager:RemoveRegionsFromReplication"
	actionReplicate      = "secretsmanager:ReplicateSecretToRegions"
	actionRestore        = "secretsmanager:RestoreSecret"
	actionTag            = "secretsmanager:TagResource"
	actionUntag          = "secretsmanager:UntagResource"
	actionUpdate         = "secretsmanager:UpdateSecret"
	actionGetIdentity    = "sts:GetCallerIdentity"
)

const attemptTimeout = 30 * time.Second

// An operation is a method of the SDK's client, such as (*sm.Client).CreateSecret.
type operation[In, Out any] func(*sm.Client, context.Context, In, ...func(*sm.Options)) (Out, error)

// A request makes one attempt at a call to AWS.
type request[Out any] func(context.Context, *clients) (Out, error)

// call sends one request about the secret id to Secrets Manager, with retries.
func call[In, Out any](ctx context.Context, s *Store, action, id string, op operation[In, Out], in In) (Out, error) {
	return withRetries(ctx, s, action, id, func(ctx context.Context, c *clients) (Out, error) {
		return op(c.secrets, ctx, in)
	})
}

// withRetries repeats a request while it is throttled or fails for a passing
// reason. Every request must therefore be safe to repeat.
func withRetries[Out any](ctx context.Context, s *Store, action, id string, send request[Out]) (Out, error) {
	var none Out
	c, err := s.connect(ctx)
	if err != nil {
		return none, err
	}
	retry := s.newBackoff(id)
	failures := 0
	for {
		out, err := attempt(ctx, c, send)
		if err == nil {
			return out, nil
		}
		if ctx.Err() != nil {
			return none, retry.interrupted(ctx)
		}
		if !isThrottled(err) {
			if !isTransient(err) {
				return none, classify(action, err)
			}
			failures++
		}
		limit := maxThrottledTries
		if failures == maxFailedTries {
			limit = 0 // Give up now.
		}
		reason := fmt.Errorf("%s: %w", action, cause(err))
		if err := retry.wait(ctx, limit, reason); err != nil {
			return none, err
		}
	}
}

// attempt gets the credentials first, so that a failure to get them can be told
// apart from a failure of the request.
func attempt[Out any](ctx context.Context, c *clients, send request[Out]) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if _, err := c.credentials.Retrieve(ctx); err != nil {
		var none Out
		return none, credentialsError{err: err}
	}
	return send(ctx, c)
}
