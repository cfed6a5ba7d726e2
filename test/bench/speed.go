package main

import (
	"fmt"
	"os"
	"slices"
)

// A timing is in seconds.
type timing struct{ apply, plan float64 }

func applyOf(t timing) float64 { return t.apply }
func planOf(t timing) float64  { return t.plan }

func sorted(all []timing, of func(timing) float64) []float64 {
	values := make([]float64, len(all))
	for i, t := range all {
		values[i] = of(t)
	}
	slices.Sort(values)
	return values
}

func median(ascending []float64) float64 {
	return (ascending[(len(ascending)-1)/2] + ascending[len(ascending)/2]) / 2
}

func (b *bench) once(j job) timing {
	w := b.workspace(j, os.Symlink)
	apply := w.apply()
	calls := len(w.aws.Calls())
	t := timing{apply.Seconds(), w.plan().Seconds()}
	b.t.Logf("%s, %d clusters: apply %.2f s with %d calls, plan %.2f s", j.config, j.clusters, t.apply, calls, t.plan)
	return t
}

// time times the jobs in turns, so that a change in the machine's speed falls on all of them.
func (b *bench) time(jobs ...job) []timing {
	runs := make([][]timing, len(jobs))
	for range b.runs {
		for i, j := range jobs {
			runs[i] = append(runs[i], b.once(j))
		}
	}
	timings := make([]timing, len(jobs))
	for i := range jobs {
		timings[i] = timing{median(sorted(runs[i], applyOf)), median(sorted(runs[i], planOf))}
	}
	return timings
}

func (b *bench) faster(size string, we, they timing, factor float64) {
	const format = "%.2f s, stock %.2f s: %.1f times faster"
	target := fmt.Sprintf("%g times faster", factor)
	b.report("Apply, "+size, they.apply >= factor*we.apply, target, format, we.apply, they.apply, they.apply/we.apply)
	b.report("No-change plan, "+size, they.plan >= factor*we.plan, target, format, we.plan, they.plan, they.plan/we.plan)
}

func (b *bench) one() {
	t := b.time(job{ours, 1}, job{stock, 1}, job{floor, 1})
	b.faster("1 cluster", t[0], t[1], 10)
	b.report("The same plan and the floor", t[0].plan <= 2*t[2].plan, "within 2 times", "floor %.2f s: %.1f times", t[2].plan, t[0].plan/t[2].plan)
}

func (b *bench) several() {
	t := b.time(job{ours, b.many}, job{stock, b.many})
	b.faster(fmt.Sprintf("%d clusters", b.many), t[0], t[1], 5)
}

// scale holds one large fleet against as many clusters in small ones, half of
// them before it and half after. One short run would catch the machine at one
// speed, and the large one takes long enough to meet several.
func (b *bench) scale() {
	linear := float64(b.most) / float64(b.many)
	fleets := max(2, b.most/b.many)
	var large, growth []timing
	for range b.runs {
		var whole, mean timing
		for i := range fleets {
			if i == fleets/2 {
				whole = b.once(job{ours, b.most})
			}
			small := b.once(job{ours, b.many})
			mean = timing{mean.apply + small.apply/float64(fleets), mean.plan + small.plan/float64(fleets)}
		}
		large, growth = append(large, whole), append(growth, timing{whole.apply / mean.apply, whole.plan / mean.plan})
	}
	grows := func(what string, of func(timing) float64) {
		factors := sorted(growth, of)
		b.report(fmt.Sprintf("%s, %d clusters", what, b.most), median(factors) <= linear, fmt.Sprintf("within %g times", linear),
			"%.2f s: %.1f times that of %d (runs: %.1f to %.1f)", median(sorted(large, of)), median(factors), b.many, factors[0], factors[len(factors)-1])
	}
	grows("Apply", applyOf)
	grows("No-change plan", planOf)
}

func (b *bench) calls() {
	const clusters = 3
	w := b.workspace(job{ours, clusters}, os.Symlink)
	w.apply()
	w.aws.ResetCalls()
	w.plan()
	each := float64(len(w.aws.Calls())) / clusters
	b.report("AWS calls in a no-change plan", each > 0 && each <= 6, "at most 6", "%.3g a cluster", each)
}
