// Command describe runs in a guest. Under the name k3s it records what its service
// gave it. Under any other it prints what k3spki makes of the guest's services.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

func main() {
	program, err := os.Executable()
	switch {
	case err != nil:
	case path.Base(program) == "k3s":
		err = record()
	default:
		err = describe()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// record writes the process's arguments and variables to /run/got/UNIT.
func record() error {
	cgroup, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	got, err := json.Marshal(map[string][]string{"Args": os.Args[1:], "Env": os.Environ()})
	if err != nil {
		return err
	}
	return os.WriteFile("/run/got/"+path.Base(strings.TrimSpace(string(cgroup))), got, 0o600)
}

func describe() error {
	machine := host.New("")
	spec := specs.Of(identity.K3s)
	return json.NewEncoder(os.Stdout).Encode(map[string][]distro.Command{
		"systemd": service.NewFinder(machine, "", "").Find(spec).Commands,
		"files":   service.InImage(machine.Disk, "").Find(spec).Commands,
	})
}
