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

var errScheduled = fmt.Errorf("%w: `k3spki purge --undo` restores it", store.ErrScheduled)

// credentialsError is a failure to get credentials, before any request.
type credentialsError struct{ err error }

func (e credentialsError) Unwrap() error { return e.err }

func (e credentialsError) Error() string {
	// The SDK's message can quote what the process printed, keys included.
	if _, ok := errors.AsType[*processcreds.ProviderError](e.err); ok {
		return "the profile's credential_process failed or printed no valid credentials"
	}
	return e.err.Error()
}

func hasCode(err error, codes ...string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode())
}

func mentions(err error, word string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && strings.Contains(api.ErrorMessage(), word)
}

func status(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

func throttled(err error) bool {
	// The SDK counts a full quota as throttling, but waiting does not empty it.
	if hasCode(err, codeLimitExceeded) {
		return false
	}
	return status(err) == http.StatusTooManyRequests ||
		retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == aws.TrueTernary
}

// transient reports whether the same request may well succeed in a moment.
func transient(err error) bool {
	if failure, ok := errors.AsType[credentialsError](err); ok {
		// The chain ends at instance metadata, so off EC2 this is how having no
		// credentials looks.
		if op, ok := errors.AsType[*smithy.OperationError](failure.err); !ok || op.ServiceID == imds.ServiceID {
			return false
		}
	}
	if hasCode(err, codeLimitExceeded, "DecryptionFailure", "EncryptionFailure") {
		return false
	}
	_, garbled := errors.AsType[*smithy.DeserializationError](err)
	return garbled && status(err) == http.StatusOK ||
		errors.Is(err, context.DeadlineExceeded) ||
		hasCode(err, "InternalServiceError", "InternalFailure") ||
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err) == aws.TrueTernary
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

// classify turns a final error into one of the store's, with the way out. It
// leaves "not found" alone, since one reply does not prove absence.
func classify(action string, err error) error {
	denied := func(advice string) error {
		return fmt.Errorf("%w: %s (%w)", store.ErrDenied, advice, cause(err))
	}
	failure, noCredentials := errors.AsType[credentialsError](err)
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	refused := hasCode(err, "AccessDeniedException", "AccessDenied") || status(err) == http.StatusForbidden
	switch {
	case noCredentials && refused && strings.Contains(failure.Error(), "AssumeRole"):
		return denied("the role cannot be assumed: allow sts:AssumeRole on it, and check its trust policy and external id")
	case noCredentials:
		return denied("no usable AWS credentials: set a profile or AWS_ACCESS_KEY_ID, sign in again, or give the instance a role")
	case mentions(err, "Signature expired"), mentions(err, "Signature not yet current"):
		return denied("this machine's clock is too far from AWS's: set it")
	case hasCode(err, "UnrecognizedClientException", "InvalidClientTokenId", "InvalidSignatureException", "SignatureDoesNotMatch", "ExpiredToken", "ExpiredTokenException"):
		return denied("AWS does not accept the credentials: check or renew them")
	case hasCode(err, "DecryptionFailure", "EncryptionFailure"), refused && (mentions(err, "KMS") || mentions(err, "kms:")):
		needs := "kms:GenerateDataKey and kms:Decrypt"
		if action == actionGet {
			needs = "kms:Decrypt"
		}
		return denied("the secret's KMS key cannot be used: check that it is enabled, and allow " + needs + " on it")
	case refused:
		// A call can need a second permission, as CreateSecret does for tags.
		for _, implied := range []string{actionTag, actionReplicate} {
			if mentions(err, implied) {
				action = implied
			}
		}
		return denied("allow " + action + " in the caller's IAM policy")
	case hasCode(err, codeInvalidRequest) && (mentions(err, "for deletion") || mentions(err, "marked deleted")):
		return errScheduled
	case hasCode(err, codeLimitExceeded):
		return fmt.Errorf("a Secrets Manager quota is used up; if it is the secret's 100 versions, old ones are pruned once they are a day old (%w)", cause(err))
	case unsent:
		return fmt.Errorf("%w: check the region, the endpoint and the network (%w)", store.ErrUnavailable, cause(err))
	}
	return fmt.Errorf("%s: %w", action, cause(err))
}
