package launch

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

func statementsOf(t *testing.T, of interface{ Policy() (string, error) }) map[string]statement {
	t.Helper()
	text, err := of.Policy()
	if err != nil {
		t.Fatal(err)
	}
	var policy struct{ Statement []statement }
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		t.Fatal(err)
	}
	bySid := map[string]statement{}
	for _, s := range policy.Statement {
		bySid[s.Sid] = s
	}
	if len(bySid) != len(policy.Statement) {
		t.Errorf("IAM refuses a Sid that repeats: %s", text)
	}
	return bySid
}

func TestRefusalsOfAnOperator(t *testing.T) {
	for field, operator := range map[string]Operator{
		"cluster":           {Cluster: "*", Access: Plan},
		"access":            {Cluster: "prod", Access: Plan, Purge: true},
		"name_prefix":       {Cluster: "prod", Access: Plan, NamePrefix: "*"},
		"region":            {Cluster: "prod", Access: Plan, Region: "*"},
		"replica_regions":   {Cluster: "prod", Access: Apply, ReplicaRegions: []string{""}},
		"account_id":        {Cluster: "prod", Access: Plan, AccountID: "1"},
		"kms_key_id":        {Cluster: "prod", Access: Plan, KMSKeyIDs: []string{"alias/a", "a b"}},
		"issuer_kms_key_id": {Cluster: "prod", Access: Apply, IssuerKeyID: AnyKey},
	} {
		_, err := operator.Policy()
		if got, _ := errors.AsType[FieldError](err); got.Field != field {
			t.Errorf("%+v: got %v, want a refusal of %s", operator, err, field)
		}
	}
}

func TestOnlyAnApplySignsWithTheIssuersKey(t *testing.T) {
	for access, actions := range map[Access][]string{Plan: {"kms:GetPublicKey"}, Apply: {"kms:GetPublicKey", "kms:Sign"}} {
		operator := Operator{Cluster: "prod", Access: access, Region: "eu-west-1", IssuerKeyID: "alias/issuing"}
		got := statementsOf(t, operator)["K3spkiIssuer"]
		aliases := got.Condition["ForAnyValue:StringEquals"]["kms:ResourceAliases"]
		if !slices.Equal(got.Action, actions) || !slices.Equal(aliases, []string{"alias/issuing"}) {
			t.Errorf("%s: got %+v", access, got)
		}
	}
}

func TestAPlanReadsKeysOnlyOnRequest(t *testing.T) {
	const roots = "arn:*:secretsmanager:*:*:secret:k3spki/prod/roots-??????"
	for _, readsKeys := range []bool{false, true} {
		statements := statementsOf(t, Operator{Cluster: "prod", Access: Plan, PlanReadsKeys: readsKeys})
		if got := statements["K3spkiRead"].Resource; slices.Contains(got, roots) != readsKeys || len(statements) != 2 {
			t.Errorf("with PlanReadsKeys %t: got %+v", readsKeys, statements)
		}
	}
}

func TestALargePolicyFitsInIAM(t *testing.T) {
	const managedPolicyLimit = 6144
	policy, err := Operator{
		Cluster:        strings.Repeat("c", 30),
		Access:         Apply,
		Purge:          true,
		Region:         "ap-southeast-2",
		AccountID:      "111122223333",
		ReplicaRegions: []string{"ap-southeast-1", "ap-northeast-1"},
		KMSKeyIDs:      []string{"alias/old", "alias/new"},
		IssuerKeyID:    "alias/issuing",
	}.Policy()
	if err != nil || len(policy) > managedPolicyLimit {
		t.Errorf("got %d characters, %v", len(policy), err)
	}
}

func TestANodeMayDecryptWithEitherKey(t *testing.T) {
	node := server()
	node.KMSKeyID = "new"
	node.OtherKMSKeyIDs = []string{"old"}
	statements := statementsOf(t, node)
	for sid, key := range map[string]string{"K3spkiDecrypt": "new", "K3spkiDecrypt2": "old"} {
		got := statements[sid]
		secrets := got.Condition["StringLike"]["kms:EncryptionContext:SecretARN"]
		if !slices.Equal(got.Resource, []string{"arn:*:kms:*:*:key/" + key}) || !slices.Equal(secrets, node.secrets(node.Role.Reads()...)) {
			t.Errorf("%s: got %+v", sid, got)
		}
	}
}
