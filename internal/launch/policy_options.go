package launch

import (
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// This file has the statements that a node's policy gets only on request.

// optionalStatements is empty unless the node has ReplicaRegions or OtherKMSKeyIDs.
func (n Node) optionalStatements() []statement {
	var statements []statement
	if replicas := n.replicaSecrets(); len(replicas) > 0 {
		// A replica is under its region's default key, which needs no permission.
		statements = append(statements, allow("K3spkiReadReplicas", replicas, actionDescribe, actionGet))
	}
	for i, key := range n.OtherKMSKeyIDs {
		other := n
		other.KMSKeyID = key
		decrypt := other.decrypt()
		decrypt.Sid += fmt.Sprint(i + 2)
		statements = append(statements, decrypt)
	}
	return statements
}

// replicaSecrets includes the founder secret, so that a server learns that the
// replicas' region has none. It may not create one there.
func (n Node) replicaSecrets() []string {
	kinds := n.Role.Reads(n.Certificates...)
	if n.ElectFounder {
		kinds = append(kinds, identity.KindFounder)
	}
	return n.secretsIn(n.ReplicaRegions, kinds...)
}

// secretsIn is secrets for other regions than the node's own.
func (n Node) secretsIn(regions []string, kinds ...identity.Kind) []string {
	var arns []string
	for _, region := range regions {
		if region == n.Region {
			continue
		}
		elsewhere := n
		elsewhere.Region = region
		arns = append(arns, elsewhere.secrets(kinds...)...)
	}
	slices.Sort(arns)
	return slices.Compact(arns)
}

func checkEach(texts []string, pattern, want string) error {
	for _, text := range texts {
		if text == "" {
			return fmt.Errorf("an empty item is not %s", want)
		}
		if err := checkPattern(text, pattern, want); err != nil {
			return err
		}
	}
	return nil
}
