package guest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

const (
	// cgroupVariable tells the isolated copy of the test binary which cgroup its
	// guests go under, and thereby that it is that copy.
	cgroupVariable = "K3SPKI_GUEST_CGROUP"
	cgroupPrefix   = "k3spki-guests-"
	// cgroupMount is where the isolated copy sees cgroup v2, even on a v1 host.
	cgroupMount = "/sys/fs/cgroup"
	// scratch is in memory, and only the isolated copy sees it.
	scratch = "/run/k3spki-guests"
)

// Isolate runs the test binary again in new network, mount and process
// namespaces. It returns only in that copy. Call it first in TestMain.
func Isolate() {
	if os.Getenv(cgroupVariable) != "" {
		exitOn(prepareNamespaces())
		return
	}
	code, err := runIsolated()
	exitOn(err)
	os.Exit(code)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}
}

// baseRoot returns the root file system that lies under every guest's own files.
func baseRoot() string { return filepath.Join(os.Getenv("K3SPKI_TOOLS"), "guest-root") }

// runIsolated returns the exit status of the copy. The kernel ends the copy's
// processes and mounts with it, which leaves only its cgroups to remove.
func runIsolated() (code int, err error) {
	if os.Geteuid() != 0 {
		return 0, errors.New(`guests need root; run: sudo env PATH="$PATH" make hosts`)
	}
	if _, err := os.Stat(baseRoot() + ".packages"); err != nil {
		return 0, errors.New("there is no root file system for guests: run `make hosts`, or scripts/guest-root with K3SPKI_TOOLS set")
	}
	if err := checkNamedK3s(); err != nil {
		return 0, err
	}
	// This may download modules, which the copy cannot.
	if err := cacheReleased(); err != nil {
		return 0, fmt.Errorf("building the released packages: %w", err)
	}
	mount, own, err := ownCgroup()
	if err != nil {
		return 0, err
	}
	parent, delegated := parentCgroup(mount, own)
	removeAbandonedCgroups(filepath.Join(mount, parent))
	cgroup := filepath.Join(parent, fmt.Sprint(cgroupPrefix, os.Getpid()))
	if err := os.Mkdir(filepath.Join(mount, cgroup), 0o755); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, removeCgroup(filepath.Join(mount, cgroup))) }()
	if delegated {
		if err := handDownControllers(filepath.Join(mount, cgroup)); err != nil {
			return 0, err
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	unshare := []string{"--pdeathsig=KILL", "unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"}
	cmd := exec.CommandContext(ctx, "setpriv", slices.Concat(unshare, os.Args)...)
	cmd.Env = append(os.Environ(), cgroupVariable+"="+cgroup)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	err = cmd.Run()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return 1, nil
	}
	return 0, err
}

func prepareNamespaces() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set, but this is not the isolated copy of the test; unset it", cgroupVariable)
	}
	mount, _, err := ownCgroup()
	if err != nil {
		return err
	}
	for _, command := range [][]string{
		{"mount", "--bind", mount, cgroupMount},
		{"mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"},
		{"mkdir", scratch},
		{"ip", "link", "set", "lo", "up"},
	} {
		if _, err := output(exec.Command(command[0], command[1:]...)); err != nil {
			return err
		}
	}
	return nil
}

// output runs a command where there is no test to fail.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// ownCgroup returns where cgroup v2 is mounted, and this process's path in it.
func ownCgroup() (mount, path string, err error) {
	mount, err = output(exec.Command("findmnt", "--first-only", "--noheadings", "--types=cgroup2", "--output=TARGET"))
	if err != nil {
		return "", "", fmt.Errorf("guests need cgroup v2 to be mounted: %w", err)
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", "", err
	}
	match := regexp.MustCompile(`(?m)^0::(.*)$`).FindSubmatch(memberships)
	if match == nil {
		return "", "", errors.New("this process is in no cgroup v2")
	}
	return mount, string(match[1]), nil
}

// removeCgroup removes a tree of cgroups, once its processes have ended.
func removeCgroup(dir string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return rig.Poll(ctx, func() error { return removeEmptyCgroup(dir) })
}

func removeEmptyCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeEmptyCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

// removeAbandonedCgroups cleans up after earlier runs that got SIGKILL.
func removeAbandonedCgroups(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		pid, ours := strings.CutPrefix(entry.Name(), cgroupPrefix)
		if !ours {
			continue
		}
		if _, err := os.Stat("/proc/" + pid); errors.Is(err, fs.ErrNotExist) {
			_ = removeEmptyCgroup(filepath.Join(parent, entry.Name()))
		}
	}
}
