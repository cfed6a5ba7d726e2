package secretsmanager

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// reply wraps an error as the SDK does one that came with an HTTP status.
func reply(status int, err error) error {
	response := &smithyhttp.Response{Response: &http.Response{StatusCode: status}}
	return &smithyhttp.ResponseError{Response: response, Err: err}
}

func apiError(code, message string) error {
	return reply(http.StatusBadRequest, &smithy.GenericAPIError{Code: code, Message: message})
}

func credentialsFrom(service, operation string, err error) error {
	return credentialsError{err: &smithy.OperationError{ServiceID: service, OperationName: operation, Err: err}}
}

func TestClassify(t *testing.T) {
	sentinels := []error{store.ErrDenied, store.ErrScheduled, store.ErrUnavailable, store.ErrNotFound, store.ErrConflict}
	for _, c := range []struct {
		action    string
		err, want error
		says      string
	}{
		{action: actionGet, err: apiError("AccessDeniedException", "no"), want: store.ErrDenied, says: "allow " + actionGet},
		{action: actionPut, err: reply(http.StatusForbidden, errors.New("no")), want: store.ErrDenied, says: "allow " + actionPut},
		{action: actionCreate, err: apiError("AccessDenied", "may not "+actionTag), want: store.ErrDenied, says: "allow " + actionTag},
		{action: actionGet, err: apiError("DecryptionFailure", ""), want: store.ErrDenied, says: "allow kms:Decrypt on it"},
		{action: actionPut, err: apiError("AccessDeniedException", "Access to KMS"), want: store.ErrDenied, says: "kms:GenerateDataKey"},
		{action: actionUpdate, err: apiError("EncryptionFailure", ""), want: store.ErrDenied, says: "allow kms:Encrypt"},
		{action: actionGet, err: apiError("InvalidSignatureException", "Signature expired"), want: store.ErrDenied, says: "clock"},
		{action: actionGet, err: apiError("ExpiredTokenException", ""), want: store.ErrDenied, says: "renew"},
		{action: actionGet, err: credentialsError{err: errors.New("none")}, want: store.ErrDenied, says: "no usable AWS credentials"},
		{action: actionGet, err: credentialsFrom("STS", "AssumeRole", apiError("AccessDenied", "")), want: store.ErrDenied, says: "trust policy"},
		{action: actionGet, err: apiError(codeInvalidRequest, "it was marked for deletion"), want: store.ErrScheduled, says: "purge --undo"},
		{action: actionGet, err: &smithyhttp.RequestSendError{Err: errors.New("no such host")}, want: store.ErrUnavailable, says: "endpoint"},
		{action: actionPut, err: apiError(codeLimitExceeded, ""), says: "quota"},
		{action: actionPut, err: apiError(codeInvalidRequest, "other"), says: actionPut},
		{action: actionGet, err: apiError(codeNotFound, ""), says: codeNotFound},
	} {
		got := classify(c.action, c.err)
		if !strings.Contains(got.Error(), c.says) {
			t.Errorf("%q does not say %q", got, c.says)
		}
		for _, sentinel := range sentinels {
			if errors.Is(got, sentinel) != errors.Is(c.want, sentinel) {
				t.Errorf("%q should wrap %v alone", got, c.want)
			}
		}
	}
}

func TestWhatIsRetried(t *testing.T) {
	garbled := &smithy.DeserializationError{Err: errors.New("cut short")}
	for name, c := range map[string]struct {
		err                  error
		throttled, transient bool
	}{
		"throttling":        {err: apiError("ThrottlingException", ""), throttled: true, transient: true},
		"status 429":        {err: reply(http.StatusTooManyRequests, errors.New("slow down")), throttled: true, transient: true},
		"status 503":        {err: reply(http.StatusServiceUnavailable, errors.New("down")), transient: true},
		"internal error":    {err: apiError("InternalServiceError", ""), transient: true},
		"timeout":           {err: context.DeadlineExceeded, transient: true},
		"garbled reply":     {err: reply(http.StatusOK, garbled), transient: true},
		"STS times out":     {err: credentialsFrom("STS", "AssumeRole", context.DeadlineExceeded), transient: true},
		"not on EC2":        {err: credentialsFrom(imds.ServiceID, "GetMetadata", context.DeadlineExceeded)},
		"garbled refusal":   {err: reply(http.StatusForbidden, garbled)},
		"full quota":        {err: apiError(codeLimitExceeded, "")},
		"KMS key, with 500": {err: reply(http.StatusInternalServerError, &smithy.GenericAPIError{Code: "DecryptionFailure"})},
		"access denied":     {err: apiError("AccessDeniedException", "")},
	} {
		if isThrottled(c.err) != c.throttled || isTransient(c.err) != c.transient {
			t.Errorf("%s: throttled is %t and transient is %t", name, isThrottled(c.err), isTransient(c.err))
		}
	}
}

func TestACredentialProcessIsNotQuoted(t *testing.T) {
	failure := credentialsError{err: &processcreds.ProviderError{Err: errors.New("output: hunter2")}}
	got := classify(actionGet, failure).Error()
	if strings.Contains(got, "hunter2") || !strings.Contains(got, "credential_process") {
		t.Error(got)
	}
}
