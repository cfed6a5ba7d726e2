// Package guest boots Debian machines under systemd-nspawn, with real systemd or
// OpenRC and real cloud-init. It needs root, and the root file system that
// scripts/guest-root builds.
//
//	func TestMain(m *testing.M) {
//		guest.Isolate()
//		moto.Main(m)
//	}
//
//	network := guest.NewNetwork(t)
//	network.ServeAWS(aws.URL)
//	g := network.Add("server-1", guest.Systemd)
//	g.InstallPackage(guest.Current(t).Deb)
//	g.InstallK3s("server", guest.StandIn)
//	g.SetUserData(userData)
//	g.Boot()
//	g.Await("systemctl is-active k3s")
//	g.PowerCut()
//	g.Boot()
//
// The test binary runs in namespaces of its own, so neither it nor a guest has a
// route out, and no mount or process outlives it. A test reaches a guest at
// [Guest.IP], as it would any other server.
//
// # A real k3s
//
// If [K3sVariable] names a program, it runs wherever a test asks for [StandIn].
// Such a guest gets what k3s's source says that it needs: cgroup controllers, a
// default route (to a gateway that does not exist), and settings that leave out
// the pod network and every add-on, so that no image is ever pulled. This has
// been tried with a copy of the stand-in, and never with k3s.
//
// It imports nothing of the product.
package guest
