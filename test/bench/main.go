// Command bench measures k3spki beside the stock providers, with OpenTofu on
// moto, and what sync costs a running cluster. It prints each result against its
// target, and exits 1 on a miss.
// `make bench` runs it, and BENCHFLAGS=-h lists the flags.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

type sizes struct {
	runs, many, most, installs, nodeCount int
	idleTime                              time.Duration
}

// A bench collects the results of the parts that are run.
type bench struct {
	sizes

	t       testing.TB
	results []result
	// idling is nil until a part needs it. It runs to the end, so those parts go last.
	idling *idleCluster
}

type result struct {
	what, measured, target string
	met                    bool
}

func (b *bench) report(what string, met bool, target, format string, args ...any) {
	r := result{what, fmt.Sprintf(format, args...), target, met}
	b.results = append(b.results, r)
	b.t.Logf("%s: %s", r.what, r.measured)
}

var parts = []struct {
	name string
	run  func(*bench)
}{
	{"one", (*bench).one}, {"many", (*bench).several}, {"most", (*bench).scale}, {"memory", (*bench).memory},
	{"calls", (*bench).calls}, {"install", (*bench).install}, {"throttle", (*bench).throttle},
	{"nodes", (*bench).nodes}, {"idle", (*bench).idle}, {"start", (*bench).start},
}

func main() {
	if record := os.Getenv(peakVariable); record != "" {
		os.Exit(measurePeak(record, os.Args[1:]))
	}
	var all []string
	for _, part := range parts {
		all = append(all, part.name)
	}
	var size sizes
	chosen := flag.String("parts", strings.Join(all, ","), "the parts to run")
	flag.IntVar(&size.runs, "runs", 3, "how many runs each time is the median of")
	flag.IntVar(&size.many, "many", 20, "the clusters of part many")
	flag.IntVar(&size.most, "most", 200, "the clusters of part most")
	flag.IntVar(&size.installs, "installs", 500, "the installs of part throttle")
	flag.IntVar(&size.nodeCount, "nodes", 5000, "the Nodes of part nodes")
	flag.DurationVar(&size.idleTime, "idle", time.Minute, "how long part idle counts calls, without reports and then with them")
	flag.Parse()
	names := strings.Split(*chosen, ",")
	unknownPart := slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(all, name) })
	smallest := min(size.runs, size.many, size.most, size.installs, size.nodeCount, int(size.idleTime/time.Second))
	if unknownPart || smallest < 1 {
		fmt.Fprintf(os.Stderr, "-parts takes some of %s, and each number is 1 or more\n", strings.Join(all, ","))
		os.Exit(2)
	}

	run := rig.NewStandalone()
	run.Cleanup(moto.Stop)
	b := &bench{sizes: size, t: run}
	for _, part := range parts {
		if slices.Contains(names, part.name) {
			part.run(b)
		}
	}
	b.print(os.Stdout)
	fmt.Printf("\n%d cores, %s/%s, medians of %d runs, %s in all\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, size.runs, run.Elapsed().Round(time.Second))
	if slices.ContainsFunc(b.results, func(r result) bool { return !r.met }) {
		run.Exit(1)
	}
	run.Exit(0)
}

func (b *bench) print(w io.Writer) {
	rows := [][4]string{{"", "Measured", "Target", "Result"}, {"---", "---", "---", "---"}}
	for _, r := range b.results {
		rows = append(rows, [4]string{r.what, r.measured, r.target, map[bool]string{true: "pass", false: "MISS"}[r.met]})
	}
	var widths [4]int
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(w, "| %-*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
	}
}
