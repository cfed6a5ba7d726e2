package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// A timing is in seconds.
type timing struct{ apply, plan float64 }

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() / 2
}

// time times the jobs in turns, so that a change in the machine's load falls on
// all of them. A job is timed once for all parts.
func (b *bench) time(jobs ...job) []timing {
	applies, plans := map[job][]time.Duration{}, map[job][]time.Duration{}
	for range b.runs {
		for _, j := range jobs {
			if _, known := b.timings[j]; known {
				continue
			}
			w := b.workspace(j, os.Symlink)
			apply := w.apply()
			calls := len(w.aws.Calls())
			plan := w.plan()
			applies[j], plans[j] = append(applies[j], apply), append(plans[j], plan)
			b.t.Logf("%s, %d clusters: apply %.2f s with %d calls, plan %.2f s", j.config, j.clusters, apply.Seconds(), calls, plan.Seconds())
		}
	}
	timings := make([]timing, len(jobs))
	for i, j := range jobs {
		if len(applies[j]) > 0 {
			b.timings[j] = timing{median(applies[j]), median(plans[j])}
		}
		timings[i] = b.timings[j]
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

// scale shows the floor's growth beside ours, which is the CLI's own.
func (b *bench) scale() {
	t := b.time(job{ours, b.many}, job{ours, b.most}, job{floor, b.many}, job{floor, b.most})
	linear := float64(b.most) / float64(b.many)
	grows := func(what string, from, to, floorGrowth float64) {
		b.report(fmt.Sprintf("%s, %d clusters", what, b.most), to <= linear*from, fmt.Sprintf("within %g times", linear),
			"%.2f s: %.1f times that of %d (the floor: %.1f)", to, to/from, b.many, floorGrowth)
	}
	grows("Apply", t[0].apply, t[1].apply, t[3].apply/t[2].apply)
	grows("No-change plan", t[0].plan, t[1].plan, t[3].plan/t[2].plan)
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
