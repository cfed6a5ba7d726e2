// Package cluster runs a cluster of stand-in nodes on one machine, for
// end-to-end tests. Each node has a scratch root, a loopback address of its own
// with the standard ports, and a service manager.
//
//	c := cluster.New(t, cluster.Options{})
//	first := c.AddServer("server-1") // founds the cluster; later nodes join through c.JoinURL
//	first.PreStart = []string{k3spki, "install", "--role", "server", "--root", first.Root, ...}
//	first.Start()
//
//	load := c.StartLoad()
//	rig.Start(t, rig.Command{Path: k3spki, Env: first.Env(), Args: []string{
//		"sync", "--watch", "--root", first.Root, "--restart-command", first.RestartCommand(),
//	}})
//	...
//	load.Stop().Check(t) // no request failed, nothing expired was served
//	if c.MostServersDown() > 1 { ... }
//
// A new node's config.yaml holds its name and address, the balancer's address
// as tls-san, and cluster-init or server. It holds no token unless
// [Options.Token] is set. Change it with [Node.Configure].
//
// A k0s cluster has controllers only. [Cluster.Up] and [Cluster.Replace] give
// a later one a join token, unless it has [Node.Args].
//
// # What zero failed requests means here
//
// The load never retries, and the balancer redials only a refused connection.
// That can succeed because the stand-in is kinder than k3s in two ways: it
// opens its ports only when ready, and answers every connection before it
// stops. So a failure under load points at trust, tokens or quorum. It is not
// shown that k3s itself restarts without one; it needs a health-checking
// balancer for that. The load only reads: etcd may drop a write that is under
// way while its leader hands over.
//
// # A real k3s
//
// K3SPKI_TEST_K3S names a program to run in place of the k3s stand-in. It gets
// the node's paths through K3S_CONFIG_FILE and flags. This has never been tried
// with k3s, which needs root, writes outside its data directory and binds fixed
// ports on 127.0.0.1. Use a disposable machine, and for more than one node a
// wrapper that keeps them apart; STANDIN_ROOT tells it which node it runs.
package cluster
