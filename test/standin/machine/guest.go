package machine

import (
	"errors"
	"net"
	"os"
	"strings"
	"unsafe"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
)

// InGuest reports whether this machine is a test's guest. There a stand-in may
// behave as a real service does: it owns "/", and no stranger can reach it.
func InGuest() bool {
	_, err := os.Stat(guest.Marker)
	return err == nil
}

// OwnAddress returns a guest's address on its network, and loopback elsewhere.
func OwnAddress() string {
	if !InGuest() {
		return "127.0.0.1"
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsPrivate() {
			return network.IP.String()
		}
	}
	return "127.0.0.1"
}

// NotifyReady tells systemd that a guest's Type=notify service has started.
func NotifyReady() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" || !InGuest() {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	_, err = conn.Write([]byte("READY=1\n"))
	return errors.Join(err, conn.Close())
}

// arguments returns a copy of the command line that [HideArguments] leaves intact.
func arguments() []string {
	copied := make([]string, len(os.Args))
	for i, arg := range os.Args {
		copied[i] = strings.Clone(arg)
	}
	return copied
}

// HideArguments blanks all but the first two words of a guest's /proc/PID/cmdline.
// On Linux, the strings in os.Args are the very memory that the kernel shows there.
func HideArguments() {
	if !InGuest() {
		return
	}
	for _, arg := range os.Args[min(2, len(os.Args)):] {
		clear(unsafe.Slice(unsafe.StringData(arg), len(arg)))
	}
}
