package store_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

const fullName = "k3spki/" + name

// account points this process, and none of the user's AWS settings, at a new
// account on moto.
func account(t *testing.T) *moto.Proxy {
	t.Helper()
	aws := moto.New(t)
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "AWS_") {
			unsetenv(t, key)
		}
	}
	for _, variable := range rig.Env(t, aws.Env()...) {
		key, value, _ := strings.Cut(variable, "=")
		t.Setenv(key, value)
	}
	return aws
}

func unsetenv(t *testing.T, keys ...string) {
	t.Helper()
	for _, key := range keys {
		t.Setenv(key, "")
		must(t, os.Unsetenv(key))
	}
}

// hasty returns a new account, and a store on it that hardly waits between tries.
func hasty(t *testing.T, c secretsmanager.Config) (*moto.Proxy, store.Store) {
	t.Helper()
	aws := account(t)
	c.Prefix, c.Backoff = "k3spki", cmp.Or(c.Backoff, 20*time.Microsecond)
	s, err := secretsmanager.New(t.Context(), c)
	must(t, err)
	return aws, s
}

// wantCalls checks the calls since it last ran.
func wantCalls(t *testing.T, aws *moto.Proxy, want ...string) []moto.Call {
	t.Helper()
	calls := aws.Calls()
	aws.ResetCalls()
	var got []string
	for _, c := range calls {
		got = append(got, c.Action)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("called %q, want %q", got, want)
	}
	return calls
}

func TestCallsAreFew(t *testing.T) {
	aws := account(t)
	s := mustOpen(t, open.Config{})
	wantCalls(t, aws)
	wantError(t, tryGet(t, s), store.ErrNotFound)
	wantCalls(t, aws, "GetSecretValue", "DescribeSecret")
	wantError(t, s.Probe(t.Context(), name), store.ErrNotFound)
	wantCalls(t, aws, "DescribeSecret")
	want := "secretsmanager:" + aws.Account + ":us-east-1:k3spki"
	if got := location(t, s); got != want || location(t, s) != want {
		t.Fatalf("location from STS is %q, want %q", got, want)
	}
	wantCalls(t, aws, "GetCallerIdentity")
	first := put(t, s, name, "", "one")
	wantCalls(t, aws, "CreateSecret", "GetSecretValue")
	put(t, s, name, first.Version, "two")
	wantCalls(t, aws, "DescribeSecret", "PutSecretValue", "GetSecretValue")

	reader := mustOpen(t, open.Config{})
	wantValue(t, reader, "two")
	if got := location(t, reader); got != want {
		t.Fatalf("location from an ARN is %q, want %q", got, want)
	}
	if read := wantCalls(t, aws, "GetSecretValue")[0]; read.Params["VersionStage"] != "AWSCURRENT" || read.Secret != fullName {
		t.Fatalf("read with %v", read.Params)
	}
}

func TestSecretWithoutAValue(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{Settings: store.Settings{KMSKeyID: "alias/pki"}})
	aws.Do("CreateSecret", map[string]any{"Name": fullName})
	wantError(t, tryGet(t, s), store.ErrNotFound)
	put(t, s, name, "", "one")
	wantError(t, tryPut(t, s, name, "", "another"), store.ErrConflict)
	wantValue(t, s, "one")
	wantSettings(t, aws, "key alias/pki")
}

func TestListReadsEveryPage(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{})
	var want []string
	for i := range 101 {
		want = append(want, fmt.Sprintf("prod/certificates/%03d", i))
		aws.Do("CreateSecret", map[string]any{"Name": "k3spki/" + want[i]})
	}
	wantList(t, s, "prod", want...)
}

func wantSettings(t *testing.T, aws *moto.Proxy, want ...string) {
	t.Helper()
	described := aws.Do("DescribeSecret", map[string]any{"SecretId": fullName})
	var got []string
	if key, ok := described["KmsKeyId"].(string); ok {
		got = append(got, "key "+key)
	}
	tags, _ := described["Tags"].([]any)
	for _, tag := range tags {
		got = append(got, fmt.Sprint("tag ", tag.(map[string]any)["Key"], "=", tag.(map[string]any)["Value"]))
	}
	replicas, _ := described["ReplicationStatus"].([]any)
	for _, replica := range replicas {
		got = append(got, fmt.Sprint("replica ", replica.(map[string]any)["Region"]))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("the secret has %q, want %q", got, want)
	}
}

func TestSettings(t *testing.T) {
	old := store.Settings{KMSKeyID: "alias/old", Tags: map[string]string{"team": "a", "gone": "x"}, ReplicaRegions: []string{"eu-west-1"}}
	aws, s := hasty(t, secretsmanager.Config{Settings: old})
	first := put(t, s, name, "", "one")
	wantSettings(t, aws, "key alias/old", "replica eu-west-1", "tag gone=x", "tag team=a")
	wantValue(t, mustOpen(t, open.Config{Region: "eu-west-1"}), "one")

	aws.Do("TagResource", map[string]any{"SecretId": fullName, "Tags": []any{map[string]any{"Key": "theirs", "Value": "y"}}})
	aws.Do("ReplicateSecretToRegions", map[string]any{"SecretId": fullName, "AddReplicaRegions": []any{map[string]any{"Region": "sa-east-1"}}})
	next := store.Settings{KMSKeyID: "alias/new", Tags: map[string]string{"team": "b"}, ReplicaRegions: []string{"eu-west-2"}}
	s = mustOpen(t, open.Config{Settings: next})
	must(t, s.Configure(t.Context(), name, old))
	wantSettings(t, aws, "key alias/new", "replica eu-west-2", "replica sa-east-1", "tag team=b", "tag theirs=y")
	aws.ResetCalls()
	must(t, s.Configure(t.Context(), name, old))
	wantCalls(t, aws, "DescribeSecret")

	s = mustOpen(t, open.Config{})
	must(t, s.Configure(t.Context(), name, old))
	wantSettings(t, aws, "key alias/new", "replica eu-west-2", "replica sa-east-1", "tag theirs=y")
	must(t, s.Configure(t.Context(), name, next))
	wantSettings(t, aws, "replica sa-east-1", "tag theirs=y")
	if got := wantValue(t, s, "one"); got.Version != first.Version {
		t.Fatal("changing settings made a new version")
	}
}

func TestFailedReplicaIsReported(t *testing.T) {
	account(t)
	put(t, mustOpen(t, open.Config{Region: "eu-west-1"}), name, "", "in the way")
	s := mustOpen(t, open.Config{Settings: store.Settings{ReplicaRegions: []string{"eu-west-1"}}})
	put(t, s, name, "", "one")
	described, err := s.Describe(t.Context(), name)
	if err != nil || !slices.Equal(described.Lacks.ReplicaRegions, []string{"eu-west-1"}) {
		t.Errorf("a replica that failed at creation is not missed: %+v, %v", described, err)
	}
	wantError(t, s.Configure(t.Context(), name, store.Settings{}), nil, "replicating to eu-west-1", "already exists")
}

func TestDeletingAReplicatedSecret(t *testing.T) {
	aws, s := hasty(t, secretsmanager.Config{Settings: store.Settings{ReplicaRegions: []string{"eu-west-1"}}})
	first := put(t, s, name, "", "one")
	aws.Inject(moto.Rule{Action: "DeleteSecret", Times: 1, Fault: moto.Deny})
	wantError(t, s.Delete(t.Context(), name, 7), store.ErrDenied, "secretsmanager:DeleteSecret")
	wantSettings(t, aws, "replica eu-west-1")
	must(t, s.Delete(t.Context(), name, 7))
	wantScheduled(t, s, first.Version)
	wantSettings(t, aws)
}

func TestAssumeRole(t *testing.T) {
	aws := account(t)
	role := &open.AssumeRole{RoleARN: "arn:aws:iam::" + aws.Account + ":role/pki", SessionName: "ci", ExternalID: "shibboleth", Duration: time.Hour}
	s := mustOpen(t, open.Config{AssumeRole: role})
	aws.Inject(moto.Rule{Action: "AssumeRole", Times: 1, Fault: moto.Throttle})
	put(t, s, name, "", "one")
	calls := wantCalls(t, aws, "AssumeRole", "AssumeRole", "CreateSecret", "GetSecretValue")
	for key, want := range map[string]string{"RoleArn": role.RoleARN, "RoleSessionName": "ci", "ExternalId": "shibboleth", "DurationSeconds": "3600"} {
		if got := calls[1].Params[key]; got != want {
			t.Errorf("%s is %v, want %s", key, got, want)
		}
	}
	if calls[2].AccessKey == calls[1].AccessKey {
		t.Error("the secret was written with the credentials from before the role")
	}
	aws.Inject(moto.Rule{Action: "AssumeRole", Fault: moto.Deny})
	wantError(t, tryGet(t, mustOpen(t, open.Config{AssumeRole: role})), store.ErrDenied, "allow sts:AssumeRole")
}

func TestCredentialChain(t *testing.T) {
	aws := account(t)
	unsetenv(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION")
	config := t.TempDir() + "/config"
	t.Setenv("AWS_CONFIG_FILE", config)
	must(t, os.WriteFile(config, []byte(`
[profile ops]
region = eu-north-1
aws_access_key_id = ops
aws_secret_access_key = testing
[profile broken]
region = eu-north-1
credential_process = echo SecretAccessKey=hunter2
`), 0o600))

	wantError(t, tryGet(t, mustOpen(t, open.Config{})), nil, "AWS_REGION")
	wantError(t, tryGet(t, mustOpen(t, open.Config{Region: "eu-north-1"})), store.ErrDenied, "no usable AWS credentials")
	_, err := open.Store(t.Context(), open.Config{Profile: "typo"})
	wantError(t, err, nil, "typo")
	err = tryGet(t, mustOpen(t, open.Config{Profile: "broken"}))
	if wantError(t, err, store.ErrDenied, "credential_process"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error quotes the process's output: %v", err)
	}
	wantCalls(t, aws)

	put(t, mustOpen(t, open.Config{Profile: "ops"}), name, "", "one")
	if c := aws.Calls()[0]; c.AccessKey != "ops" || c.Region != "eu-north-1" {
		t.Errorf("called as %s in %s", c.AccessKey, c.Region)
	}
}

func TestRegionFromInstanceMetadata(t *testing.T) {
	account(t)
	var asked atomic.Int32
	standin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		_, _ = io.WriteString(w, `{"region": "ap-south-1"}`)
	}))
	defer standin.Close()
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", standin.URL)
	unsetenv(t, "AWS_REGION", "AWS_DEFAULT_REGION")

	wantError(t, tryGet(t, mustOpen(t, open.Config{})), nil, "no AWS region")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
	s := mustOpen(t, open.Config{})
	if asked.Load() != 0 {
		t.Fatal("instance metadata was asked while disabled, or at open")
	}
	if got := location(t, s); !strings.Contains(got, ":ap-south-1:") {
		t.Fatalf("the location is %s", got)
	}
}

func TestOpenRefusesBadSettings(t *testing.T) {
	account(t)
	const role = "arn:aws:iam::123456789012:role/pki"
	for says, c := range map[string]open.Config{
		`"s3://bucket" is not a store`: {Spec: "s3://bucket"},
		`"file:" is not a store`:       {Spec: "file:"},
		`name prefix: "a b"`:           {Prefix: "a b"},
		`name prefix: "../up"`:         {Spec: "file:" + t.TempDir(), Prefix: "../up"},
		`"pki" is not an ARN`:          {AssumeRole: &open.AssumeRole{RoleARN: "pki"}},
		"15m to 12h":                   {AssumeRole: &open.AssumeRole{RoleARN: role, Duration: time.Minute}},
		"own region":                   {Settings: store.Settings{ReplicaRegions: []string{moto.Region}}},
	} {
		_, err := open.Store(t.Context(), c)
		wantError(t, err, nil, says)
	}
}

func TestOpenExpandsATilde(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	if got := location(t, mustOpen(t, open.Config{Spec: "file:~/pki"})); got != "file:"+home+"/pki/k3spki" {
		t.Fatalf("the location is %s", got)
	}
}
