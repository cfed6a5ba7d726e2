package launch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// VaultPolicy returns the Vault policy that allows what the node does, and no more.
func (n Node) VaultPolicy() (string, error) {
	if err := n.Check(); err != nil {
		return "", err
	}
	policy, err := newVaultPolicy(n.Store, n.prefix(), n.Cluster)
	if err != nil {
		return "", err
	}
	policy.allow("data", n.Role.Reads(n.Certificates...), "read")
	if n.ElectFounder {
		policy.allowWrite(identity.KindFounder)
	}
	if n.Reports() {
		policy.allowWrite(identity.KindStatus)
	}
	return policy.String(), nil
}

// VaultPolicy returns the Vault policy that allows what the role does in a store, and no more.
func (o Operator) VaultPolicy(store string) (string, error) {
	if err := o.Check(); err != nil {
		return "", err
	}
	policy, err := newVaultPolicy(store, o.place().prefix(), o.Cluster)
	if err != nil {
		return "", err
	}
	policy.allow("metadata", o.described(), "read")
	policy.allow("data", o.readable(), "read")
	if o.Access == Apply {
		policy.allowWrite(writable()...)
		policy.allow("metadata", managedKinds(), "patch")
		// A new secret is refused if the mount would delete it after a while.
		policy.allowPath("config", "read")
	}
	if o.Purge {
		// Vault applies only the closest pattern, so the certificates' needs the right too.
		policy.allow("metadata", []identity.Kind{"*", everyCertificate}, "list")
		policy.allow("delete", o.readable(), "update")
		policy.allow("undelete", o.readable(), "update")
	}
	return policy.String(), nil
}

// A vaultPolicy collects the rights to one cluster's secrets in a KV mount.
type vaultPolicy struct {
	mount string
	// folder is the name prefix and the cluster.
	folder string
	// capabilities is by path.
	capabilities map[string][]string
}

func newVaultPolicy(store, prefix, cluster string) (*vaultPolicy, error) {
	address, isVault := open.Vault(store)
	if !isVault {
		return nil, FieldError{Field: "store", Err: errors.New("it is not a Vault")}
	}
	folder := prefix + "/" + cluster
	if slices.Contains(strings.Split(folder, "/"), "+") {
		return nil, FieldError{Field: "name_prefix", Err: errors.New(`a Vault policy would take its part "+" for any name; choose another`)}
	}
	return &vaultPolicy{mount: address.Mount, folder: folder, capabilities: map[string][]string{}}, nil
}

// allowWrite includes reading, which a write begins with. Without update, Vault
// would answer a lost race to create with a denial.
func (p *vaultPolicy) allowWrite(kinds ...identity.Kind) {
	p.allow("data", kinds, "create", "read", "update")
}

// allow grants capabilities in one part of the mount's API, such as "metadata".
func (p *vaultPolicy) allow(part string, kinds []identity.Kind, capabilities ...string) {
	for _, kind := range kinds {
		p.allowPath(fmt.Sprintf("%s/%s/%s", part, p.folder, kind), capabilities...)
	}
}

// allowPath grants capabilities on a path below the mount.
func (p *vaultPolicy) allowPath(path string, capabilities ...string) {
	path = p.mount + "/" + path
	all := slices.Concat(p.capabilities[path], capabilities)
	slices.Sort(all)
	p.capabilities[path] = slices.Compact(all)
}

// String returns the policy in HCL, as `vault policy write` takes it.
func (p *vaultPolicy) String() string {
	var text strings.Builder
	for _, path := range slices.Sorted(maps.Keys(p.capabilities)) {
		fmt.Fprintf(&text, "path %q { capabilities = [\"%s\"] }\n", path, strings.Join(p.capabilities[path], `", "`))
	}
	return text.String()
}
