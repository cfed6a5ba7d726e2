package provider

import (
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// reviewedArguments decide what a plan does to a cluster, so the person who
// reviews the plan must be able to see them.
var reviewedArguments = []string{
	"generation", "root_generation", "retire_before", "distribution", "keep_keys_in_state", "include_retired",
	"rotate_every", "rotate_roots_every", "retire_after", "must_exist", "incident", "keep_passwords",
}

// requireKnownForReview applies to every plan.
func (p planner) requireKnownForReview() error {
	for _, name := range reviewedArguments {
		if slices.Contains(p.unknown, name) {
			return identity.Refuse(name, name+" must be known at plan time",
				"The value of %s will be known only after apply, so the plan cannot say what would happen to the cluster. "+
					"Give it a literal value or a variable.",
				name)
		}
	}
	return nil
}

// unknownInputs names the unknown arguments that the ledger's decision depends
// on. A token's ca_hash and token_wo change only its secret results, and keys that
// are not known to be published count as unpublished.
func (p planner) unknownInputs() []string {
	return without(p.unknown, "ca_hash", "token_wo", publishedArgumentName)
}

// canDecide reports whether a dry run has all that the apply will have.
func (p planner) canDecide() bool { return len(p.unknownInputs()) == 0 && p.backend.ready() }

// requireKnownForChange applies to a change of an existing identity.
func (p planner) requireKnownForChange() error {
	names := p.unknownInputs()
	if len(names) == 0 {
		return nil
	}
	return identity.Refuse(names[0], "The change cannot be checked at plan time",
		"A rotation, retirement or replacement is checked in full before anything is touched, but %s will be known only after apply. "+
			"First apply what it depends on, with -target.",
		strings.Join(names, " and "))
}

func (p planner) requireSameCluster(prior identityModel) error {
	before := prior.common().Cluster
	after := p.plan.common().Cluster
	if after.IsUnknown() || after.Equal(before) {
		return nil
	}
	return identity.Refuse("cluster", "The cluster cannot change",
		"This resource holds the identity of cluster %s, and the configuration names %s. Put the name back. "+
			"For another cluster, add another resource, or run `terraform state rm` on this one first.",
		before, after)
}

// requireStoreHas refuses a create while some object in state holds a record
// that the store lacks. stored is nil if the store has no record.
func (p planner) requireStoreHas(inState identity.Mark, stored identity.Primary) error {
	if stored != nil {
		head := stored.Head()
		if head.Lineage == inState.Lineage && head.Serial >= inState.Serial {
			return nil
		}
	}
	return identity.Refuse("", "The state holds an identity that the store lacks",
		"A tainted, renamed or replaced resource holds the %s record of cluster %q at serial %d, and creating this one would put other keys in its place. "+
			"Run `terraform untaint`, or add a moved block, and apply to repair the store. "+
			"To give the identity up for good, run `terraform state rm` on that resource.",
		p.kind, p.request.Target().Cluster, inState.Serial)
}
