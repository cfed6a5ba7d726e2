package store_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

func TestFaultsEndInOneWrite(t *testing.T) {
	faults := map[string][]moto.Rule{
		"throttled":                   {{Times: 5, Fault: moto.Throttle}},
		"internal error":              {{Times: 3, Fault: moto.Fail(http.StatusInternalServerError, "InternalServiceError", "")}},
		"request lost":                {{When: moto.Call.IsWrite, Times: 2, Fault: moto.Drop}},
		"reply lost":                  {{When: moto.Call.IsWrite, Times: 2, Fault: moto.LoseReply}},
		"false not-found":             {{Action: "GetSecretValue", Times: 3, Fault: moto.NotFound}},
		"false not-found everywhere":  {{Action: "GetSecretValue", Times: 1, Fault: moto.NotFound}, {Action: "DescribeSecret", Skip: 1, Times: 1, Fault: moto.NotFound}},
		"stale read":                  {{Action: "GetSecretValue", Times: 3, Fault: moto.Stale}},
		"stale description":           {{Action: "DescribeSecret", Times: 1, Fault: moto.Stale}, {Action: "GetSecretValue", Times: 1, Fault: moto.Throttle}},
		"reply lost, then stale read": {{When: moto.Call.IsWrite, Times: 1, Fault: moto.LoseReply}, {Action: "GetSecretValue", Times: 2, Fault: moto.Stale}},
	}
	for fault, rules := range faults {
		t.Run(fault, func(t *testing.T) {
			aws, s := hasty(t, secretsmanager.Config{})
			var base store.Version
			for i, value := range []string{"one", "two", "three"} {
				var injections []*moto.Injection
				for _, rule := range rules {
					injections = append(injections, aws.Inject(rule))
				}
				base = put(t, s, name, base, value).Version
				hits := 0
				for _, injection := range injections {
					hits += injection.Hits()
					injection.Remove()
				}
				if got := wantValue(t, s, value); hits == 0 || got.Version != base || aws.Versions(fullName) != i+1 {
					t.Fatalf("write %d met %d faults and left %d versions", i+1, hits, aws.Versions(fullName))
				}
			}
		})
	}
}

func TestConfirmingOutlastsBothReadsLagging(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	var base store.Version
	for _, value := range []string{"one", "two"} {
		aws.Inject(moto.Rule{When: moto.Call.IsWrite, Times: 1, After: func(moto.Call) {
			aws.Inject(moto.Rule{Times: 7, Fault: moto.Stale})
		}})
		base = put(t, s, name, base, value).Version
		wantValue(t, s, value)
	}
}

func TestFalseNotFoundIsNotAbsence(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	put(t, s, name, "", "one")
	aws.Inject(moto.Rule{Action: "GetSecretValue", Times: 2, Fault: moto.NotFound})
	wantValue(t, s, "one")

	// Where both calls lie, the caller goes on to create, and must lose.
	aws.Inject(moto.Rule{When: func(c moto.Call) bool { return !c.IsWrite() }, Times: 4, Fault: moto.NotFound})
	wantError(t, tryGet(t, s), store.ErrNotFound)
	wantError(t, tryPut(t, s, name, "", "another identity"), store.ErrConflict)
	wantValue(t, s, "one")

	aws.Inject(moto.Rule{Action: "GetSecretValue", Fault: moto.NotFound})
	wantError(t, tryGet(t, s), store.ErrUnavailable, fullName)
}

func TestPutOutlastsAFalseNotFound(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	first := put(t, s, name, "", "one")
	aws.Inject(moto.Rule{Action: "PutSecretValue", Times: 2, Fault: moto.NotFound})
	put(t, s, name, first.Version, "two")
	wantValue(t, s, "two")
}

func TestLagIsNotTakenForARollback(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	first := put(t, s, name, "", "one")
	put(t, s, name, first.Version, "theirs")
	for lagging := 1; lagging <= 7; lagging++ {
		aws.Inject(moto.Rule{When: func(c moto.Call) bool { return !c.IsWrite() }, Times: lagging, Fault: moto.Stale})
		_, err := s.Put(t.Context(), name, store.Write{Base: first.Version, Value: []byte("ours"), Supersedes: func([]byte) bool { return true }})
		wantError(t, err, store.ErrConflict)
		wantValue(t, s, "theirs")
	}
}

func TestWriteThatIsBuiltOnBeforeItIsConfirmedSucceeds(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	first := put(t, s, name, "", "one")
	aws.Inject(moto.Rule{Action: "PutSecretValue", Times: 1, After: func(moto.Call) {
		second, err := s.Get(t.Context(), name)
		if err := errors.Join(err, tryPut(t, s, name, second.Version, "three")); err != nil {
			t.Error(err)
		}
	}})
	if got := put(t, s, name, first.Version, "two"); string(got.Value) != "two" {
		t.Fatalf("the write returned %q", got.Value)
	}
	wantValue(t, s, "three")
}

func TestRollback(t *testing.T) {
	// "two" is the value whose token is already taken, which AWS accepts.
	for _, value := range []string{"two", "three", "four"} {
		t.Run("then writing "+value, func(t *testing.T) {
			aws, s := hasty(t, secretsmanager.Config{})
			first := put(t, s, name, "", "one")
			third := put(t, s, name, put(t, s, name, first.Version, "two").Version, "three")
			aws.Do("UpdateSecretVersionStage", map[string]any{
				"SecretId": fullName, "VersionStage": "AWSCURRENT", "RemoveFromVersionId": third.Version, "MoveToVersionId": first.Version,
			})
			w := store.Write{Base: wantValue(t, s, "one").Version, Value: []byte(value)}
			for _, w.Supersedes = range []func([]byte) bool{nil, func([]byte) bool { return false }} {
				_, err := s.Put(t.Context(), name, w)
				wantError(t, err, store.ErrConflict, "--move-to-version-id "+string(third.Version))
				if !errors.Is(err, store.ErrRolledBack) {
					t.Fatalf("%v is not a rollback", err)
				}
				wantValue(t, s, "one")
			}
			w.Supersedes = func(newest []byte) bool { return string(newest) == "three" }
			_, err := s.Put(t.Context(), name, w)
			must(t, err)
			put(t, s, name, wantValue(t, s, value).Version, "five")
		})
	}
}

func TestErrorsNameTheWayOut(t *testing.T) {
	const value = "a value that no message may hold"
	refuse := func(code, message string) moto.Fault { return moto.Fail(http.StatusBadRequest, code, message) }
	cases := map[string]struct {
		action string
		fault  moto.Fault
		kind   error
		says   string
		tries  int
	}{
		"denied read":      {"GetSecretValue", moto.Deny, store.ErrDenied, "allow secretsmanager:GetSecretValue", 1},
		"denied describe":  {"DescribeSecret", moto.Deny, store.ErrDenied, "allow secretsmanager:DescribeSecret", 1},
		"denied create":    {"CreateSecret", moto.Deny, store.ErrDenied, "allow secretsmanager:CreateSecret", 1},
		"denied tags":      {"CreateSecret", refuse("AccessDeniedException", "not authorized to perform: secretsmanager:TagResource"), store.ErrDenied, "allow secretsmanager:TagResource", 1},
		"cannot decrypt":   {"GetSecretValue", moto.KMSFailure, store.ErrDenied, "allow kms:Decrypt", 1},
		"denied key":       {"GetSecretValue", refuse("AccessDeniedException", "Access to KMS is not allowed"), store.ErrDenied, "allow kms:Decrypt", 1},
		"cannot encrypt":   {"CreateSecret", moto.KMSFailure, store.ErrDenied, "kms:GenerateDataKey", 1},
		"expired":          {"GetSecretValue", refuse("ExpiredTokenException", ""), store.ErrDenied, "renew", 1},
		"wrong clock":      {"GetSecretValue", refuse("InvalidSignatureException", "Signature expired: 20200101T000000Z"), store.ErrDenied, "clock", 1},
		"quota":            {"CreateSecret", refuse("LimitExceededException", ""), nil, "quota", 1},
		"always throttled": {"CreateSecret", moto.Throttle, store.ErrUnavailable, "Rate exceeded", 32},
		"unreachable":      {"GetSecretValue", moto.Drop, store.ErrUnavailable, "GetSecretValue", 10},
	}
	for title, c := range cases {
		t.Run(title, func(t *testing.T) {
			var log bytes.Buffer
			aws, s := hasty(t, secretsmanager.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			fault := aws.Inject(moto.Rule{Action: c.action, Fault: c.fault})
			err := tryGet(t, s)
			if errors.Is(err, store.ErrNotFound) {
				err = tryPut(t, s, name, "", value)
			}
			wantError(t, err, c.kind, fullName, c.says)
			if retries := strings.Count(log.String(), "secret="+fullName); fault.Hits() != c.tries || retries != c.tries-1 {
				t.Errorf("tried %d times and logged %d retries, want %d tries", fault.Hits(), retries, c.tries)
			}
			if strings.Contains(err.Error()+log.String(), value) {
				t.Error("the value is in the error or the log")
			}
		})
	}
}

func TestCancellingEndsAWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	aws, s := hasty(t, secretsmanager.Config{Backoff: time.Hour, Logger: slog.New(slog.NewTextHandler(onWrite(cancel), nil))})
	aws.Inject(moto.Rule{Fault: moto.Throttle})
	_, err := s.Get(ctx, name)
	wantError(t, err, store.ErrUnavailable, "Rate exceeded", context.Canceled.Error())
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

// The SDK's own retries draw on a quota of 500, at 5 each, which this exhausts.
func TestManyReadsSurviveHalfBeingThrottled(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	put(t, s, name, "", "one")
	coin := rand.New(rand.NewPCG(1, 2))
	throttle := aws.Inject(moto.Rule{When: func(moto.Call) bool { return coin.IntN(2) == 0 }, Fault: moto.Throttle})
	var group sync.WaitGroup
	for range 250 {
		group.Go(func() {
			if err := tryGet(t, s); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if throttle.Hits() < 150 {
		t.Fatalf("only %d calls were throttled", throttle.Hits())
	}
}

func TestScheduledDeletionAsAWSAnswersIt(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	aws.Inject(moto.Rule{Fault: moto.StrictDeletion})
	first := put(t, s, name, "", "one")
	aws.Inject(moto.Rule{Action: "DeleteSecret", Times: 1, Fault: moto.LoseReply})
	must(t, s.Delete(t.Context(), name, 7))
	wantScheduled(t, s, first.Version)

	// A forced deletion keeps the name for a while after the secret is gone.
	aws.Destroy(fullName)
	aws.Inject(moto.Rule{Action: "CreateSecret", Times: 2, Fault: moto.Fail(http.StatusBadRequest, "InvalidRequestException", "already scheduled for deletion")})
	put(t, s, name, "", "new")
	wantValue(t, s, "new")
}
