package launch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// AnyKey is the KMSKeyID of a key that is not known yet.
const AnyKey = "*"

const kmsKeyPattern = `\*|[A-Za-z0-9-]+|alias/[\w/-]+|arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:(key|alias)/[\w/-]+`

type statement struct {
	Sid       string
	Effect    string
	Action    []string
	Resource  []string
	Condition map[string]map[string][]string `json:",omitempty"`
}

// Policy returns the IAM policy that allows what the node does, and no more. A
// region or account that is not known is a wildcard.
func (n Node) Policy() (string, error) {
	if err := n.Check(); err != nil {
		return "", err
	}
	if n.OnVault() && n.Autoscaling {
		return nodePolicy(n.autoscalingStatements())
	}
	kinds := n.Role.Reads(n.Certificates...)
	if n.ElectFounder {
		kinds = append(kinds, identity.KindFounder)
	}
	statements := []statement{{
		Sid: "K3spkiRead", Effect: "Allow",
		// DescribeSecret tells a secret that is absent from one that lags or is being deleted.
		Action:   []string{"secretsmanager:DescribeSecret", "secretsmanager:GetSecretValue"},
		Resource: n.secrets(kinds...),
	}}
	if n.ElectFounder {
		statements = append(statements, statement{
			Sid: "K3spkiFound", Effect: "Allow",
			Action:   []string{"secretsmanager:CreateSecret", "secretsmanager:PutSecretValue"},
			Resource: n.secrets(identity.KindFounder),
		})
	}
	if n.Reports() {
		statements = append(statements, statement{
			Sid: "K3spkiReport", Effect: "Allow",
			Action:   []string{"secretsmanager:CreateSecret", "secretsmanager:DescribeSecret", "secretsmanager:GetSecretValue", "secretsmanager:PutSecretValue"},
			Resource: n.secrets(identity.KindStatus),
		})
	}
	if n.KMSKeyID != "" {
		statements = append(statements, n.decrypt())
	}
	statements = append(statements, n.optionalStatements()...)
	statements = append(statements, n.autoscalingStatements()...)
	return nodePolicy(statements)
}

func nodePolicy(statements []statement) (string, error) {
	text, err := json.MarshalIndent(struct {
		Version   string
		Statement []statement
	}{Version: "2012-10-17", Statement: statements}, "", "  ")
	return string(text), err
}

func (n Node) prefix() string { return cmp.Or(n.NamePrefix, store.DefaultPrefix) }

func (n Node) arn(service, resource string) string {
	return fmt.Sprintf("arn:%s:%s:%s:%s:%s", partition(n.Region), service, cmp.Or(n.Region, "*"), cmp.Or(n.AccountID, "*"), resource)
}

func partition(region string) string {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(region, "us-gov-"):
		return "aws-us-gov"
	case region == "", strings.HasPrefix(region, "eusc-"), strings.Contains(region, "-iso"):
		return "*"
	}
	return "aws"
}

// secrets ends each ARN in a pattern for its six random characters. A star
// would match longer names too.
func (n Node) secrets(kinds ...identity.Kind) []string {
	arns := make([]string, len(kinds))
	for i, kind := range kinds {
		arns[i] = n.arn("secretsmanager", fmt.Sprintf("secret:%s/%s/%s-??????", n.prefix(), n.Cluster, kind))
	}
	slices.Sort(arns)
	return slices.Compact(arns)
}

// decrypt leaves out the founder and status secrets: a node creates those, under the
// account's default key, which needs no permission.
func (n Node) decrypt() statement {
	s := statement{
		Sid: "K3spkiDecrypt", Effect: "Allow", Action: []string{"kms:Decrypt"},
		Condition: map[string]map[string][]string{"StringLike": {
			"kms:ViaService":                  {"secretsmanager." + cmp.Or(n.Region, "*") + ".amazonaws.com"},
			"kms:EncryptionContext:SecretARN": n.secrets(n.Role.Reads(n.Certificates...)...),
		}},
	}
	return n.onKey(s, n.KMSKeyID)
}

// onKey gives a statement the KMS key as its resource. Its Condition must not be nil.
func (n Node) onKey(s statement, key string) statement {
	cut := strings.LastIndex(key, ":") + 1
	owner := cmp.Or(key[:cut], n.arn("kms", ""))
	resource := key[cut:]
	if strings.HasPrefix(resource, "alias/") {
		// A policy cannot name a key by its alias, but it can ask for one.
		s.Condition["ForAnyValue:StringEquals"] = map[string][]string{"kms:ResourceAliases": {resource}}
		resource = "*"
	}
	s.Resource = []string{owner + "key/" + strings.TrimPrefix(resource, "key/")}
	return s
}
