package kube

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// K3sFlags returns the flags that k3s gives kube-apiserver for a tls
// directory. Program is "k3s" if empty.
func K3sFlags(tlsDir, program string) []string {
	const issuer = "https://kubernetes.default.svc.cluster.local"
	in := func(name string) string { return filepath.Join(tlsDir, name) }
	return []string{
		"--tls-cert-file=" + in("serving-kube-apiserver.crt"),
		"--tls-private-key-file=" + in("serving-kube-apiserver.key"),
		"--cert-dir=" + in("temporary-certs"),
		"--client-ca-file=" + in("client-ca.crt"),
		"--kubelet-certificate-authority=" + in("server-ca.crt"),
		"--kubelet-client-certificate=" + in("client-kube-apiserver.crt"),
		"--kubelet-client-key=" + in("client-kube-apiserver.key"),
		"--service-account-key-file=" + in("service.key"),
		"--service-account-signing-key-file=" + in("service.current.key"),
		"--service-account-issuer=" + issuer,
		"--api-audiences=" + issuer + "," + cmp.Or(program, "k3s"),
		"--requestheader-client-ca-file=" + in("request-header-ca.crt"),
		"--requestheader-allowed-names=system:auth-proxy",
		"--proxy-client-cert-file=" + in("client-auth-proxy.crt"),
		"--proxy-client-key-file=" + in("client-auth-proxy.key"),
		"--service-cluster-ip-range=10.43.0.0/16",
	}
}

// sharedFlags are the same under k3s and k0s.
var sharedFlags = []string{
	"--requestheader-username-headers=X-Remote-User",
	"--requestheader-group-headers=X-Remote-Group",
	"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	"--anonymous-auth=false",
	"--enable-bootstrap-token-auth=true",
	"--authorization-mode=Node,RBAC",
	"--enable-admission-plugins=NodeRestriction",
	"--kubelet-preferred-address-types=InternalIP",
}

// leanFlags switch off what costs time at start and has nothing to do with
// trust. Endpoints cannot hold a loopback address in any case.
var leanFlags = []string{
	"--endpoint-reconciler-type=none",
	"--profiling=false",
	"--watch-cache=false",
	"--enable-priority-and-fairness=false",
	"--etcd-count-metric-poll-period=0",
	"--etcd-db-metric-poll-interval=0",
	"--etcd-healthcheck-timeout=30s",
	"--etcd-readycheck-timeout=30s",
	"--feature-gates=APIServerIdentity=false",
	"--runtime-config=" + strings.Join([]string{
		"apps/v1", "autoscaling/v1", "autoscaling/v2", "batch/v1", "certificates.k8s.io/v1", "events.k8s.io/v1",
		"node.k8s.io/v1", "policy/v1", "scheduling.k8s.io/v1",
		"admissionregistration.k8s.io/v1", "flowcontrol.apiserver.k8s.io/v1",
	}, "=false,") + "=false",
	"--disable-admission-plugins=LimitRanger,TaintNodesByCondition,PodSecurity,Priority,DefaultTolerationSeconds," +
		"DefaultStorageClass,StorageObjectInUseProtection,PersistentVolumeClaimResize,RuntimeClass,CertificateApproval," +
		"CertificateSigning,CertificateSubjectRestriction,DefaultIngressClass,MutatingAdmissionPolicy," +
		"MutatingAdmissionWebhook,ValidatingAdmissionPolicy,ValidatingAdmissionWebhook,ResourceQuota",
}

// APIServerCommand returns the command line of a kube-apiserver with a
// distribution's flags. It keeps nothing of its own, so kill it to stop it.
func APIServerCommand(host string, port int, etcd EtcdClient, flags []string) rig.Command {
	args := []string{
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + strconv.Itoa(port),
		"--etcd-servers=" + strings.Join(etcd.URLs, ","),
		"--etcd-cafile=" + etcd.TLS.CAFile, "--etcd-certfile=" + etcd.TLS.CertFile, "--etcd-keyfile=" + etcd.TLS.KeyFile,
	}
	args = append(append(append(args, sharedFlags...), leanFlags...), flags...)
	return rig.Command{Path: "kube-apiserver", Args: args, Env: []string{"GOGC=400"}}
}
