// Command terraform-provider-k3spki is the provider, for Terraform and OpenTofu to start.
package main

import (
	"flag"
	"log"
	"os"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"github.com/k3spki/terraform-provider-k3spki/internal/provider"
)

// version is set by the linker.
var version = "dev"

func main() {
	attach := flag.Bool("debug", false, "wait for a CLI to attach, so that a debugger can run the provider")
	flag.Parse()
	silenceUnreadLogs()
	// The framework allocates a lot while the live heap stays at a few megabytes,
	// so collecting less often saves time and costs little memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}

	var options []tf6server.ServeOpt
	if *attach {
		options = append(options, tf6server.WithManagedDebug())
	}
	server := func() tfprotov6.ProviderServer { return provider.NewServer(version) }
	if err := tf6server.Serve("registry.terraform.io/k3spki/k3spki", server, options...); err != nil {
		log.Fatal(err)
	}
}

// silenceUnreadLogs turns the plugin libraries' logs off, unless the user asked
// for a log. They would trace every attribute, for the CLI to parse and discard.
// See hashicorp/terraform-plugin-go, internal/logging/environment_variables.go.
func silenceUnreadLogs() {
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "TF_LOG") {
			return
		}
	}
	for _, name := range []string{"TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_FRAMEWORK"} {
		_ = os.Setenv(name, "off")
	}
}
