// Command k3s is a stand-in for k3s, or for RKE2 if it is called "rke2". It
// runs a real etcd and a real kube-apiserver from PATH, and treats tokens,
// certificates and bootstrap data by k3s's rules, traps included. It runs no
// pods. It was written from k3s's source and has not been compared with a k3s
// binary. Package cluster is the usual way to run it.
//
// # Commands
//
//	server, agent          k3s's flags, config.yaml, drop-ins and K3S_* variables
//	server --cluster-reset --cluster-reset-restore-path SNAPSHOT
//	etcd-snapshot save     in a format of its own, into db/snapshots
//	certificate rotate     [--service NAME] [--data-dir DIR]
//	certificate rotate-ca  --path DIR [--force] [--server URL] [--data-dir DIR]
//	token rotate           [--token OLD] [--new-token NEW] [--server URL]
//	--version
//
// # Settings of its own
//
//	STANDIN_ROOT            required: the directory under which every absolute
//	                        path goes, unless it is there already
//	STANDIN_VERSION         such as v1.31.1+k3s1; brings that release's faults
//	                        (see config.Release). Default v1.34.3
//	STANDIN_LEAF_LIFETIME   such as 90s. The renewal window and the backdating
//	                        shrink with it, to 120/365 and 1/24 of it
//	STANDIN_RENEWAL_WINDOW  a leaf that ends within this is issued again at start
//	STANDIN_NODE_GRACE      the silence after which a Node's Ready is Unknown (50s)
//	STANDIN_NODE_SWEEP      the time between two lists of all Nodes, which find those (2s)
//	STANDIN_EARLY_LISTEN    "true" opens the supervisor's port as early as k3s
//	                        does: /ping answers, and the API is still 503
//
// # Ports
//
// Everything listens on bind-address (or node-ip), which must be loopback: the
// supervisor and the API on 6443 (RKE2: 9345 and 6443), kube-apiserver itself
// on 6444, etcd on 2379 and 2380, the temporary etcd on 2399 and 2400, the
// kubelet on 10250. The kubelet's port opens last. Nothing is on 127.0.0.1 but
// an agent's own balancer, on lb-server-port; the kubeconfigs hold the right
// addresses. The children log to /var/log/k3s under the root.
//
// # In a guest
//
// In a guest of package guest it runs as the real service does. Its root is "/",
// and its address is the guest's. The supervisor and the kubelet listen on every
// address, and etcd on 127.0.0.1 too. It sends READY=1 once the kubelet's port is
// open, and blanks the flags on its command line.
//
// # Where it is kinder than k3s
//
//   - Ports open only once kube-apiserver is ready and the listener's
//     certificate is shared. k3s answers /ping before that, and 503 for the API,
//     so a real balancer needs a health check. STANDIN_EARLY_LISTEN does the same.
//   - On SIGTERM it closes its ports, answers every connection already made,
//     and only then stops etcd, whose leader hands over. k3s may cut requests.
//   - etcd elects within seconds and takes a new member at once.
//   - It ends when its etcd member is removed. k3s runs on without a datastore,
//     and at its next start joins as a new member.
//
// # What it leaves out
//
// SQL datastores (a private etcd stands in for SQLite), a reset without
// a snapshot, disable-etcd, "certificate check", secrets-encrypt, names that
// the listener learns from connections, and the controller manager: there are
// no Endpoints, and no kube-root-ca.crt.
package main
