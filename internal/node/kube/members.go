package kube

import "slices"

// Member is a server as the datastore lists it.
type Member struct {
	// Name and API are what the server's [Self] has, or would have if it ran sync.
	Name, API string
	// Removal is the command that takes the server out of the cluster.
	Removal string
}

// isMember is false if the list of members is unknown, or does not go by the
// names under which servers report.
func (s Self) isMember() bool {
	return slices.ContainsFunc(s.Members, func(member Member) bool { return member.Name == s.Name })
}

// otherMembers returns a server for each member but self, with its Lease if it is
// among those that have reported. One that has reported and is no member has left.
func otherMembers(self Self, reported []server) []server {
	byName := map[string]server{}
	for _, other := range reported {
		byName[other.name] = other
	}
	var others []server
	for _, member := range self.Members {
		if member.Name != self.Name {
			others = append(others, server{name: member.Name, lease: byName[member.Name].lease, member: member})
		}
	}
	return others
}
