// Package served judges whether a node's service uses the keys and certificates
// on its disk, from what the service shows and from how it is configured. It is
// the same for every distribution, and reads no file and no network.
package served

import (
	"fmt"
	"slices"
	"strings"
)

// Part is a group of keys or certificates that a user may replace with their own.
type Part string

// The parts. Their names are the values of --user-managed.
const (
	ServiceKeys           Part = "service-keys"
	SupervisorCertificate Part = "supervisor-certificate"
	APICertificate        Part = "api-certificate"
	KubeletCertificate    Part = "kubelet-certificate"
	EtcdCertificates      Part = "etcd-certificates"
	ComponentCertificates Part = "component-certificates"
	ServerCA              Part = "server-ca"
	ClientCA              Part = "client-ca"
	FrontProxy            Part = "front-proxy"
	ClusterSigning        Part = "cluster-signing"
)

// Parts lists every Part.
func Parts() []Part {
	return []Part{
		ServiceKeys, SupervisorCertificate, APICertificate, KubeletCertificate, EtcdCertificates,
		ComponentCertificates, ServerCA, ClientCA, FrontProxy, ClusterSigning,
	}
}

// ParseParts reads names that are set apart by commas or spaces.
func ParseParts(text string) ([]Part, error) {
	var parts []Part
	for name := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		if !slices.Contains(Parts(), Part(name)) {
			return nil, fmt.Errorf("%.40q is not one of %v", name, Parts())
		}
		parts = append(parts, Part(name))
	}
	return parts, nil
}
