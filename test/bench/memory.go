package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// peakVariable makes this program run its arguments, and add their peak memory
// to the file that it names. Linux starts a child's peak at its parent's size,
// so the parent has to be this small, fresh process.
const peakVariable = "K3SPKI_BENCH_PEAK"

func measurePeak(record string, args []string) int {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		peak /= 1024 // bytes there
	}
	if file, err := os.OpenFile(record, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(file, peak)
		_ = file.Close()
	}
	return cmd.ProcessState.ExitCode()
}

// A meter records the peak memory of the programs that it wraps.
type meter struct {
	b      *bench
	record string
}

func (b *bench) meter() meter { return meter{b, filepath.Join(b.t.TempDir(), "peaks")} }

// wrap writes a script that runs program under the meter.
func (m meter) wrap(program, at string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	return os.WriteFile(at, fmt.Appendf(nil, "#!/bin/sh\n%s=%s exec %s %s \"$@\"\n", peakVariable, quote(m.record), quote(self), quote(program)), 0o700)
}

// peak returns the largest resident size of any one process, in MiB.
func (m meter) peak() float64 {
	text, err := os.ReadFile(m.record)
	m.b.must(err)
	var peak int
	for field := range strings.FieldsSeq(string(text)) {
		size, err := strconv.Atoi(field)
		m.b.must(err)
		peak = max(peak, size)
	}
	return float64(peak) / 1024
}

func (b *bench) memory() {
	measure := func(config string) float64 {
		m := b.meter()
		w := b.workspace(job{config, 1}, m.wrap)
		w.apply()
		w.plan()
		return m.peak()
	}
	we, they := measure(ours), measure(stock)
	b.report("Provider's peak memory", 10*we <= they, "a tenth of stock's", "%.0f MiB, stock %.0f MiB: 1/%.1f", we, they, they/we)
}
