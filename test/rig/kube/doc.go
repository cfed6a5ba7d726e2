// Package kube runs a real etcd and a real kube-apiserver from a k3s server's
// tls directory, with the leaves and flags that k3s would give them.
//
//	kube.Prepare(t, old) // issues the leaves; keeps CAs and service.key that exist
//	kube.Prepare(t, next)
//	etcd := kube.StartEtcd(t, old) // one member for each directory named
//	servers := kube.StartAPIServers(t, etcd, old, next)
//
//	token := servers[0].Admin(t).PodToken(t, "web")
//	user, err := servers[1].Anonymous(t).WithToken(token).WhoAmI(t.Context())
//	if kube.Code(err) == http.StatusUnauthorized { ... }
//
// A client with another bundle or certificate is a [Client] literal, and
// [Issue] makes certificates for it. What takes no testing.TB is shared with
// the stand-ins. The package imports nothing of the product.
//
// To start quickly, kube-apiserver serves only the core, RBAC, authentication,
// authorization and coordination groups and keeps no Endpoints for itself, and
// etcd does not fsync. No setting that bears on trust differs from k3s's.
package kube
