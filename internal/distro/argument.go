package distro

import "strings"

// Component is a program that a distribution runs, or the distribution itself.
type Component string

// The components.
const (
	APIServer         Component = "kube-apiserver"
	ControllerManager Component = "kube-controller-manager"
	Kubelet           Component = "kubelet"
	EtcdMember        Component = "etcd"
	// OtherComponent is any other part of Kubernetes, such as the scheduler.
	OtherComponent Component = "other"
	// Itself is the distribution, whose own settings replace none of its files.
	Itself Component = "distribution"
)

// Argument is a flag that the user has a distribution pass to a component.
type Argument struct {
	Component Component
	// Name has no dashes before it.
	Name string
	// Value may be a secret, so no message holds it.
	Value string
	// Setting is what carries it, such as kube-apiserver-arg. It is empty for a
	// setting of the distribution itself.
	Setting string
	// File holds the setting.
	File string
	// Computed is set, and Name empty, if a script works the setting out at each start.
	Computed bool
}

// With returns a for each flag in words. A flag is "name=value" with or without
// dashes, or "--name" followed by its value.
func (a Argument) With(words []string) []Argument {
	var arguments []Argument
	for i, word := range words {
		word = strings.TrimSpace(word)
		name, value, assigned := strings.Cut(word, "=")
		if !assigned {
			valueFollows := i+1 < len(words) && !strings.HasPrefix(words[i+1], "-")
			if !strings.HasPrefix(word, "-") || !valueFollows {
				continue
			}
			value = words[i+1]
		}
		// Kubernetes takes underscores for dashes, and "name+=" adds to a default.
		a.Name = strings.ReplaceAll(strings.Trim(name, "-+ "), "_", "-")
		a.Value = strings.Trim(value, `"' `)
		arguments = append(arguments, a)
	}
	return arguments
}
