package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Access is how much a role that runs Terraform may do.
type Access string

// The levels of access.
const (
	Plan  Access = "plan"
	Apply Access = "apply"
)

// Accesses lists every Access.
func Accesses() []Access { return []Access{Plan, Apply} }

const (
	actionDescribe = "secretsmanager:DescribeSecret"
	actionGet      = "secretsmanager:GetSecretValue"
)

// everyCertificate stands in a policy for all of a cluster's named certificates.
var everyCertificate = identity.CertificateKind("*")

// Operator describes a role that plans or applies one cluster's identity.
type Operator struct {
	Cluster string
	Access  Access
	// PlanReadsKeys lets a Plan role read every value. An Apply role always may.
	PlanReadsKeys bool
	// Purge lets an Apply role run `k3spki purge`.
	Purge bool

	NamePrefix     string
	Region         string
	AccountID      string
	ReplicaRegions []string
	// KMSKeyIDs has the secrets' key, and any that they had or will have.
	KMSKeyIDs []string
	// IssuerKeyID is the KMS key of the CAs' issuer, if that is where its key is.
	IssuerKeyID string
}

// Check returns a FieldError for the first setting that is at fault.
func (o Operator) Check() error {
	checks := []FieldError{
		{Field: "cluster", Err: identity.ValidateName("cluster", o.Cluster)},
		{Field: "access", Err: o.checkAccess()},
		{Field: "name_prefix", Err: store.CheckName(o.place().prefix())},
		{Field: "region", Err: checkPattern(o.Region, regionPattern, aRegion)},
		{Field: "replica_regions", Err: checkEach(o.ReplicaRegions, regionPattern, aRegion)},
		{Field: "account_id", Err: checkPattern(o.AccountID, accountPattern, anAccount)},
		{Field: "kms_key_id", Err: checkEach(o.KMSKeyIDs, kmsKeyPattern, aKey)},
		{Field: "issuer_kms_key_id", Err: o.checkIssuerKey()},
	}
	for _, check := range checks {
		if check.Err != nil {
			return check
		}
	}
	return nil
}

func (o Operator) checkAccess() error {
	switch {
	case !slices.Contains(Accesses(), o.Access):
		return fmt.Errorf("%.40q is not one of %v", o.Access, Accesses())
	case o.Purge && o.Access == Plan:
		return fmt.Errorf("a role that only plans deletes nothing; leave out purge, or set access = %q", Apply)
	}
	return nil
}

func (o Operator) checkIssuerKey() error {
	if o.IssuerKeyID == AnyKey {
		return errors.New("that would let the role sign with every key; name the issuer's")
	}
	return checkPattern(o.IssuerKeyID, kmsKeyPattern, aKey)
}

// place has what the ARNs of the cluster's secrets are made of.
func (o Operator) place() Node {
	return Node{Cluster: o.Cluster, NamePrefix: o.NamePrefix, Region: o.Region, AccountID: o.AccountID}
}

// managedKinds lists the secrets that resources own.
func managedKinds() []identity.Kind { return append(identity.Kinds(), everyCertificate) }

// readable lists the secrets whose values the role may read.
func (o Operator) readable() []identity.Kind {
	switch {
	case o.Access == Apply:
		return append(managedKinds(), identity.KindStatus, identity.KindFounder)
	case o.PlanReadsKeys:
		return append(managedKinds(), identity.KindStatus)
	}
	return []identity.Kind{identity.KindTrust, identity.KindStatus}
}

// described lists the secrets whose versions and settings the role may see.
func (o Operator) described() []identity.Kind { return append(managedKinds(), o.readable()...) }

// writable includes the founder secret, which a move carries along.
func writable() []identity.Kind { return append(managedKinds(), identity.KindFounder) }

func allow(sid string, resources []string, actions ...string) statement {
	return statement{Sid: sid, Effect: "Allow", Action: actions, Resource: resources}
}

// Policy returns the IAM policy that allows what the role does, and no more. A
// region or account that is not known is a wildcard.
func (o Operator) Policy() (string, error) {
	if err := o.Check(); err != nil {
		return "", err
	}
	statements := o.planStatements()
	if o.Access == Apply {
		statements = o.applyStatements()
	}
	for i, key := range o.KMSKeyIDs {
		use := o.useKey(key)
		use.Sid = fmt.Sprintf("K3spkiKey%d", i+1)
		statements = append(statements, use)
	}
	if o.IssuerKeyID != "" {
		statements = append(statements, o.useIssuerKey())
	}
	return compactPolicy(statements...)
}

// IssuerPolicy is the part of Policy that a role still needs if its store is not on AWS.
func (o Operator) IssuerPolicy() (string, error) {
	if err := o.Check(); err != nil {
		return "", err
	}
	return compactPolicy(o.useIssuerKey())
}

// compactPolicy has no spaces, since IAM bounds the size of a policy.
func compactPolicy(statements ...statement) (string, error) {
	text, err := json.Marshal(map[string]any{"Version": "2012-10-17", "Statement": statements})
	return string(text), err
}

func (o Operator) planStatements() []statement {
	place := o.place()
	return []statement{
		allow("K3spkiDescribe", place.secrets(o.described()...), actionDescribe),
		allow("K3spkiRead", place.secrets(o.readable()...), actionGet),
	}
}

// applyStatements always allow changing the settings. The apply that removes a
// tag or a replica comes after the provider has lost it. Actions share statements
// where they can, since a managed policy holds only 6,144 characters.
func (o Operator) applyStatements() []statement {
	place := o.place()
	read := allow("K3spkiRead", place.secrets(o.readable()...), actionDescribe, actionGet)
	write := allow("K3spkiWrite", place.secrets(writable()...),
		"secretsmanager:CreateSecret", "secretsmanager:PutSecretValue",
		"secretsmanager:RemoveRegionsFromReplication", "secretsmanager:ReplicateSecretToRegions",
		"secretsmanager:TagResource", "secretsmanager:UntagResource", "secretsmanager:UpdateSecret")
	statements := []statement{read, write}
	if o.Purge {
		statements = append(statements,
			allow("K3spkiList", []string{"*"}, "secretsmanager:ListSecrets"), // It takes no narrower resource.
			allow("K3spkiPurge", place.secrets(o.readable()...), "secretsmanager:DeleteSecret", "secretsmanager:RestoreSecret"))
	}
	// One pattern for each region keeps the policy within IAM's size.
	if replicas := place.secretsIn(o.ReplicaRegions, "*"); len(replicas) > 0 {
		statements = append(statements, allow("K3spkiReplicate", replicas,
			"secretsmanager:RemoveRegionsFromReplication", "secretsmanager:ReplicateSecretToRegions"))
	}
	return statements
}

// useKey lets Secrets Manager use a key for the secrets that the role reads or writes.
func (o Operator) useKey(key string) statement {
	place := o.place()
	place.KMSKeyID = key
	use := place.decrypt()
	kinds := []identity.Kind{"*"}
	if o.Access == Apply {
		use.Action = []string{"kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"}
	} else if !o.PlanReadsKeys {
		kinds = o.readable()
	}
	use.Condition["StringLike"]["kms:EncryptionContext:SecretARN"] = place.secrets(kinds...)
	return use
}

// useIssuerKey lets a plan compare the key with the issuer's certificate, and only an apply sign.
func (o Operator) useIssuerKey() statement {
	use := allow("K3spkiIssuer", nil, "kms:GetPublicKey")
	if o.Access == Apply {
		use.Action = append(use.Action, "kms:Sign")
	}
	use.Condition = map[string]map[string][]string{}
	return o.place().onKey(use, o.IssuerKeyID)
}
