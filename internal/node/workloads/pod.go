package workloads

import (
	"path"
	"slices"
	"time"
)

const (
	// watchDelay is how long a kubelet may take to hear of a changed ConfigMap while
	// the servers restart. From then on, a new pod gets the new file.
	watchDelay = 30 * time.Second
	// fileDelay is how long it may take to rewrite the file in an existing pod. That
	// is about a minute, and the rest is for the node's clock.
	fileDelay = 5 * time.Minute

	mirrorAnnotation = "kubernetes.io/config.mirror"
	accountDir       = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// Pod is the part of a Kubernetes Pod that the rules use.
type Pod struct {
	Metadata Metadata
	Spec     struct {
		NodeName                                        string
		Volumes                                         []volume
		InitContainers, Containers, EphemeralContainers []container
	}
	Status struct {
		Phase                                                                string
		InitContainerStatuses, ContainerStatuses, EphemeralContainerStatuses []containerStatus
	}
}

type volume struct {
	volumeSource

	Name      string
	Projected struct{ Sources []volumeSource }
}

type volumeSource struct{ ConfigMap struct{ Name string } }

func (s volumeSource) isRootCA() bool { return s.ConfigMap.Name == RootCAName }

type container struct {
	Name         string
	VolumeMounts []mount
}

type mount struct{ Name, MountPath string }

type containerStatus struct {
	Name  string
	State struct {
		Running *struct{ StartedAt time.Time }
	}
}

// MayHoldRoots reports whether the pod has a running container that was given the
// cluster's ca.crt, and counts. It needs no other object.
func (p Pod) MayHoldRoots() bool { return len(p.starts()) > 0 }

// starts returns when each such container started, by its node's clock.
func (p Pod) starts() []time.Time {
	finished := p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed"
	// A static pod can mount no object of the API, and deleting its mirror restarts nothing.
	_, isStatic := p.Metadata.Annotations[mirrorAnnotation]
	if finished || isStatic || p.Metadata.excused() {
		return nil
	}
	var starts []time.Time
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses) {
		if status.State.Running != nil && p.givesRootsTo(status.Name) {
			starts = append(starts, status.State.Running.StartedAt)
		}
	}
	return starts
}

func (p Pod) givesRootsTo(name string) bool {
	for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers, p.Spec.EphemeralContainers) {
		if container.Name == name {
			return slices.ContainsFunc(container.VolumeMounts, p.hasRoots)
		}
	}
	return false
}

// hasRoots also takes any other volume in the service account's place, such as a token's Secret.
func (p Pod) hasRoots(m mount) bool {
	if path.Clean(m.MountPath) == accountDir {
		return true
	}
	for _, volume := range p.Spec.Volumes {
		if volume.Name == m.Name {
			return volume.isRootCA() || slices.ContainsFunc(volume.Projected.Sources, volumeSource.isRootCA)
		}
	}
	return false
}

// BreaksPod reports whether a container of the pod may have read ca.crt before the
// new roots were in it.
func (l Loss) BreaksPod(pod Pod, arrival Arrival) bool {
	if arrival.at.IsZero() {
		return false
	}
	// Both times are from API servers, so a replaced pod passes whatever its node's clock says.
	if pod.Metadata.CreationTimestamp.After(arrival.at.Add(watchDelay)) {
		return false
	}
	inFile := arrival.at.Add(fileDelay)
	if arrival.first {
		// No container starts before its volume's ConfigMap exists.
		inFile = arrival.at
	}
	return slices.ContainsFunc(pod.starts(), func(started time.Time) bool {
		clockIsWrong := started.After(l.now.Add(fileDelay))
		return started.Before(inFile) || clockIsWrong
	})
}
