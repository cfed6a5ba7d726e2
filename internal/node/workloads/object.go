package workloads

import "time"

// IgnoreKey keeps a pod or a Secret from holding a retirement, if an annotation or
// a label sets it to "true".
const IgnoreKey = "k3spki/ignore"

// Metadata is the part of an object's metadata that the rules use.
type Metadata struct {
	Namespace, Name     string
	Labels, Annotations map[string]string
	CreationTimestamp   time.Time
	DeletionTimestamp   time.Time
}

// FullName is as in "kube-system/coredns".
func (m Metadata) FullName() string { return m.Namespace + "/" + m.Name }

// excused reports whether the object is on its way out, or its owner has given it up.
func (m Metadata) excused() bool {
	ignored := m.Annotations[IgnoreKey] == "true" || m.Labels[IgnoreKey] == "true"
	return ignored || !m.DeletionTimestamp.IsZero()
}
