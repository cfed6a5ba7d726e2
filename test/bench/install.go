package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

// atOnce is how many installs run together under throttling.
const atOnce = 50

func (b *bench) oneIdentity() workspace {
	w := b.workspace(job{ours, 1}, os.Symlink)
	w.apply()
	w.aws.ResetCalls()
	return w
}

func (w workspace) install(program, root string) rig.Command {
	return rig.Command{Path: program, Args: []string{"install", "--cluster", "c0", "--role", "server", "--root", root}, Env: w.env, Log: root + ".log"}
}

func (b *bench) install() {
	w, m, dir := b.oneIdentity(), b.meter(), b.t.TempDir()
	b.must(m.wrap(rig.Build(b.t, rig.K3spki), filepath.Join(dir, "k3spki")))
	rig.MustRun(b.t, w.install(filepath.Join(dir, "k3spki"), filepath.Join(dir, "measured")))
	calls := len(w.aws.Calls())

	// Answer no call until all have come. Calls made in turn would wait in vain.
	var arrived atomic.Int32
	var inTurn atomic.Bool
	all := make(chan struct{})
	release := sync.OnceFunc(func() { close(all) })
	w.aws.Inject(moto.Rule{Before: func(moto.Call) {
		if int(arrived.Add(1)) == calls {
			release()
		}
		select {
		case <-all:
		case <-time.After(20 * time.Second):
			inTurn.Store(true)
			release()
		}
	}})
	rig.MustRun(b.t, w.install(rig.Build(b.t, rig.K3spki), filepath.Join(dir, "held")))
	b.report("Store calls of a server's install", calls > 0 && calls <= 5 && !inTurn.Load(), "at most 5, in parallel",
		"%d, %s", calls, map[bool]string{false: "in parallel", true: "in turn"}[inTurn.Load()])
	b.report("Its peak memory", m.peak() < 40, "under 40 MiB", "%.0f MiB", m.peak())
}

func (b *bench) throttle() {
	w, dir, program := b.oneIdentity(), b.t.TempDir(), rig.Build(b.t, rig.K3spki)
	coin := rand.New(rand.NewPCG(1, 1))
	throttled := w.aws.Inject(moto.Rule{When: func(moto.Call) bool { return coin.IntN(2) == 0 }, Fault: moto.Throttle})
	digests := make([]string, b.installs)
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range digests {
		group.Go(func() error {
			command := w.install(program, filepath.Join(dir, strconv.Itoa(i)))
			process, err := rig.Launch(command)
			if err == nil && process.Wait() != nil {
				b.t.Logf("install %d failed:\n%s", i, rig.Tail(command.Log))
			} else if err == nil {
				digests[i], err = digest(filepath.Join(dir, strconv.Itoa(i)))
			}
			return err
		})
	}
	b.must(group.Wait())
	kinds := map[string]int{}
	for _, sum := range digests {
		kinds[sum]++
	}
	succeeded := b.installs - kinds[""]
	delete(kinds, "")
	b.report(fmt.Sprintf("%d installs, half of the calls throttled", b.installs), succeeded == b.installs && len(kinds) == 1 && throttled.Hits() > 0,
		"all, with one set of files", "%d succeeded, %d set of files; %d of %d calls throttled", succeeded, len(kinds), throttled.Hits(), len(w.aws.Calls()))
}

// digest covers the name, mode and content of everything below root.
func digest(root string) (string, error) {
	sum, files := sha256.New(), os.DirFS(root)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		data, err := fs.ReadFile(files, name)
		fmt.Fprintf(sum, "%q %o %q\n", name, info.Mode(), data)
		return err
	})
	return string(sum.Sum(nil)), err
}
