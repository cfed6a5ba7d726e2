// Command k0s is a stand-in for a k0s controller. It treats the pki directory
// by k0s's rules, and runs a real etcd and a real kube-apiserver from PATH on
// it. It was written from k0s's source, and corrected where a controller built
// from the source of 1.34 behaved otherwise. Package cluster is the usual way
// to run it.
//
// # Commands
//
//	controller [TOKEN] [--token-file FILE] [--config FILE] [--data-dir DIR] [--init-only]
//	token create --role controller|worker
//	etcd leave --peer-address ADDRESS
//	version
//
// From /etc/k0s/k0s.yaml it reads spec.api (address, externalAddress, sans, ca)
// and spec.storage.etcd (peerAddress, ca). From manifests/*/*.yaml the leader
// applies Secrets, and removes those that its own disk lacks. A controller holds
// the Lease k0s-ctrl-NAME under an identity that is new at each start, gives it
// up when it stops, and never deletes it.
//
// # Settings of its own
//
//	STANDIN_ROOT           required: the directory under which every absolute
//	                       path goes, unless it is there already
//	STANDIN_HOSTNAME       the machine's name
//	STANDIN_VERSION        decides which issuers' leaves are renewed, and the
//	                       API's names. Default v1.34.3+k0s.0, which renews the fewest
//	STANDIN_LEAF_LIFETIME  such as 90s: counted from now and backdated by 1/24,
//	                       since k0s's five minutes would outlast such a leaf
//	STANDIN_STOP_DELAY     how long a stop takes, during which no other can start
//
// # Where it differs from k0s
//
// Everything listens on spec.api.address, which must be loopback: the API on
// 6443 (kube-apiserver itself on 6444), etcd on 2379 and 2380, and last the
// join API on 9443. So etcd's server leaf also names that address, and its peer
// leaf also names 127.0.0.1. Ports open and close as kindly as the k3s
// stand-in's. The leader is the live controller whose name sorts first. There
// are no workers, Nodes, kine or system users, and a child that ends is fatal.
package main
