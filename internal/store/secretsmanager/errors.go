package secretsmanager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	codeNotFound         = "ResourceNotFoundException"
	codeExists           = "ResourceExistsException"
	codeInvalidRequest   = "InvalidRequestException"
	codeInvalidParameter = "InvalidParameterException"
	codeLimitExceeded    = "LimitExceededException"
)

var (
	codesAccessDenied   = []string{"AccessDeniedException", "AccessDenied"}
	codesKMSFailure     = []string{"DecryptionFailure", "EncryptionFailure"}
	codesServerFailure  = []string{"InternalServiceError", "InternalFailure"}
	codesBadCredentials = []string{
		"UnrecognizedClientException", "InvalidClientTokenId",
		"InvalidSignatureException", "SignatureDoesNotMatch",
		"ExpiredToken", "ExpiredTokenException",
	}
)

var errScheduled = fmt.Errorf("%w: `k3spki purge --undo` restores it", store.ErrScheduled)

// credentialsError is a failure to get credentials, before any request is sent.
type credentialsError struct{ err error }

func (e credentialsError) Unwrap() error { return e.err }

func (e credentialsError) Error() string {
	// The SDK's message can quote what the process printed, keys included.
	// See aws/aws-sdk-go-v2, credentials/processcreds/provider.go.
	if isType[*processcreds.ProviderError](e.err) {
		return "the profile's credential_process failed or printed no valid credentials"
	}
	return e.err.Error()
}

// mayPass reports whether the failure came from a service such as STS, which
// may answer next time. Instance metadata does not count: the SDK tries it last,
// so away from EC2 its failure only means that there are no credentials.
// See aws/aws-sdk-go-v2, config/resolve_credentials.go.
func (e credentialsError) mayPass() bool {
	op, ok := errors.AsType[*smithy.OperationError](e.err)
	return ok && op.ServiceID != imds.ServiceID
}

func isType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// hasCode reports whether AWS answered with one of the error codes.
func hasCode(err error, codes ...string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode())
}

// mentions reports whether AWS's error message contains one of the phrases.
func mentions(err error, phrases ...string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(api.ErrorMessage(), phrase)
	})
}

// httpStatus is zero if no reply came.
func httpStatus(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

func isThrottled(err error) bool {
	// The SDK counts a full quota as throttling, but waiting does not empty it.
	// See DefaultThrottleErrorCodes in aws/aws-sdk-go-v2, aws/retry/standard.go.
	if hasCode(err, codeLimitExceeded) {
		return false
	}
	if httpStatus(err) == http.StatusTooManyRequests {
		return true
	}
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == aws.TrueTernary
}

// isTransient reports whether the same request may well succeed in a moment.
func isTransient(err error) bool {
	if failure, ok := errors.AsType[credentialsError](err); ok && !failure.mayPass() {
		return false
	}
	if hasCode(err, codeLimitExceeded) || hasCode(err, codesKMSFailure...) {
		return false
	}
	garbledReply := isType[*smithy.DeserializationError](err) && httpStatus(err) == http.StatusOK
	timedOut := errors.Is(err, context.DeadlineExceeded)
	if garbledReply || timedOut || hasCode(err, codesServerFailure...) {
		return true
	}
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err) == aws.TrueTernary
}

// cause strips the SDK's layers of operation names and request ids.
func cause(err error) error {
	if failure, ok := errors.AsType[credentialsError](err); ok {
		return failure
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api
	}
	if send, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return send.Err
	}
	return err
}

// classify turns an error that will not be retried into one of package store's,
// with advice. It never returns ErrNotFound, since one reply does not prove that
// a secret is absent.
func classify(action string, err error) error {
	advice := accessAdvice(action, err)
	if advice == keyAdvice(action) {
		return fmt.Errorf("%w: %w: %s (%w)", store.ErrDenied, store.ErrKeyUnusable, advice, cause(err))
	}
	if advice != "" {
		return fmt.Errorf("%w: %s (%w)", store.ErrDenied, advice, cause(err))
	}
	switch {
	case hasCode(err, codeInvalidRequest) && mentions(err, "for deletion", "marked deleted"):
		return errScheduled
	case mentions(err, "on a replica secret"):
		return fmt.Errorf("it is a replica, which takes no writes: use the primary's region, or promote it with `aws secretsmanager stop-replication-to-replica` (%w)", cause(err))
	case hasCode(err, codeLimitExceeded):
		return fmt.Errorf("a Secrets Manager quota is used up; if it is the secret's 100 versions, old ones are pruned once they are a day old (%w)", cause(err))
	case isType[*smithyhttp.RequestSendError](err):
		return fmt.Errorf("%w: check the region, the endpoint and the network (%w)", store.ErrUnavailable, cause(err))
	}
	return fmt.Errorf("%s: %w", action, cause(err))
}

// accessAdvice says how to fix an error of credentials or permissions. It is
// empty for any other error.
func accessAdvice(action string, err error) string {
	refused := hasCode(err, codesAccessDenied...) || httpStatus(err) == http.StatusForbidden
	if failure, ok := errors.AsType[credentialsError](err); ok {
		if refused && strings.Contains(failure.Error(), "AssumeRole") {
			return "the role cannot be assumed: allow sts:AssumeRole on it, and check its trust policy and external id"
		}
		return "no usable AWS credentials: set a profile or AWS_ACCESS_KEY_ID, sign in again, or give the instance a role"
	}
	refusedByKMS := refused && mentions(err, "KMS", "kms:")
	switch {
	case mentions(err, "Signature expired", "Signature not yet current"):
		return "this machine's clock is too far from AWS's: set it"
	case hasCode(err, codesBadCredentials...):
		return "AWS does not accept the credentials: check or renew them"
	case refusedByKMS || hasCode(err, codesKMSFailure...):
		return keyAdvice(action)
	case refused:
		return "allow " + refusedAction(action, err) + " in the caller's IAM policy"
	}
	return ""
}

func keyAdvice(action string) string {
	return "check that it is enabled, and allow " + kmsActions(action) + " on it"
}

// kmsActions names what action needs to be allowed on the secret's key.
func kmsActions(action string) string {
	if action == actionGet {
		return "kms:Decrypt"
	}
	if action == actionUpdate || action == actionReplicate {
		return "kms:Encrypt, kms:GenerateDataKey and kms:Decrypt"
	}
	return "kms:GenerateDataKey and kms:Decrypt"
}

// refusedAction names the permission that was missing. CreateSecret needs a
// second one for replicas, and another for tags.
// See aws/aws-sdk-go-v2, service/secretsmanager/api_op_CreateSecret.go.
func refusedAction(action string, err error) string {
	for _, implied := range []string{actionReplicate, actionTag} {
		if mentions(err, implied) {
			return implied
		}
	}
	return action
}
