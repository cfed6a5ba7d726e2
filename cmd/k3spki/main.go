// Command k3spki gives a node its share of a cluster's identity and keeps it current.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
)

// version is set by the linker in a release.
var version string

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
	// exitUnfinished is for a node that is neither settled nor in need of attention.
	exitUnfinished = 3
)

// exitError ends the program with a code, when all has been said.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Getenv, os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// run writes results to stdout and everything else to stderr.
func run(ctx context.Context, args []string, getenv func(string) string, stdin io.Reader, stdout, stderr io.Writer) int {
	app := &app{env: gate.NewEnvironment(getenv)}
	root := app.rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, silent := errors.AsType[exitError](err); silent {
		return int(code)
	}
	if errors.Is(err, fs.ErrPermission) && !strings.Contains(err.Error(), "as root") {
		err = fmt.Errorf("%w; run this as root", err)
	}
	_, usage := errors.AsType[node.UsageError](err)
	usage = usage || !app.started
	if usage && app.startsDespite(ctx, cmd, err) {
		return 0
	}
	fmt.Fprintf(stderr, "k3spki: %v\n", err)
	if usage {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "k3spki",
		Short: "Give a node its cluster's CAs, keys and tokens, and keep them current",
		Long: `k3spki gives a node the identity that the Terraform provider keeps in a store.

Each flag can also be set as a variable: --data-dir is K3SPKI_DATA_DIR. install
records the cluster, the store and the data directory, so later commands on the
same node need none of them. Durations take y, d, h, m and s, as in 1d12h.
K3SPKI_SETTINGS_FILE names a file of such variables, as k3spki's services do with
/etc/default/k3spki. A flag overrides its variable, which overrides what install
recorded. --yes has no variable.

--root goes before every path of the node, but not before the store's path or
inside the files that are written. Links resolve as they would on that machine.

Exit status: 0 for success, 1 for failure, 2 for a mistake in usage, and from
sync, status and report 3 for work that is not finished yet.`,
		Example: `  k3spki install --cluster prod --role server
  k3spki install --cluster dev --role agent --store file:/srv/pki`,
		Version:           currentVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.prepare,
		RunE:              func(*cobra.Command, []string) error { return node.Usagef("a command is needed") },
	}
	a.addCommonFlags(root)
	root.AddCommand(
		a.gated(a.installCommand()),
		a.syncCommand(),
		a.statusCommand(),
		a.leaveCommand(),
		a.reportCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.kubeconfigCommand(),
		a.founderCommand(),
		a.checkImageCommand(),
		a.purgeCommand(),
	)
	return root
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
