package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// reportCommand is one run of report.
type reportCommand struct {
	*app

	asJSON, history bool
	wait            time.Duration
}

func (a *app) reportCommand() *cobra.Command {
	r := &reportCommand{app: a}
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show what a whole cluster runs, from any machine that can read the store",
		Long: `Show the report that a cluster's servers write if they were installed with
--report: the generations that every node runs, and the nodes that lag. With no
cluster named or installed here, it shows one line for each cluster in the store.

"settled" is up to date, "rolling" and "waiting" need only time, and "attention"
needs you. A report that is missing, damaged, over two hours old or about another
identity is "unknown".

It needs to read the secrets status and trust. If it may read the service keys and
the tokens too, it also notices a change of those that the cluster has yet to see.

Exit status: 0 if settled, 1 for attention or unknown, 3 for rolling or waiting.
Of several clusters, the worst counts.`,
		Example: `  k3spki report
  k3spki report --cluster prod --wait 30m
  k3spki report --cluster prod --history --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd) },
	}
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "write JSON")
	cmd.Flags().BoolVar(&r.history, "history", false, "show each item's age and next rotation, and the past rotations")
	addDuration(cmd.Flags(), &r.wait, "wait", 0, "how long to wait for the cluster to be settled or to need attention")
	return cmd
}

// readersAtOnce bounds the clusters that are read side by side.
const readersAtOnce = 8

func (r *reportCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	clusters, listed, err := r.Clusters(ctx)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(r.wait)
	readings := make([]report.Reading, len(clusters))
	histories := make([]report.History, len(clusters))
	var readers errgroup.Group
	readers.SetLimit(readersAtOnce)
	for i, cluster := range clusters {
		readers.Go(func() error {
			var err error
			readings[i], err = r.read(ctx, cluster, deadline)
			if err != nil && listed && ctx.Err() == nil {
				readings[i] = report.Unusable(cluster.Cluster, report.CleanReason(err.Error()))
				err = nil
			}
			if err == nil && r.history {
				histories[i] = readings[i].HistoryAt(time.Now(), cluster.Headers(ctx)...)
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	if err := r.print(cmd.OutOrStdout(), readings, histories, listed); err != nil {
		return err
	}
	return exitForReadings(readings)
}

// read returns the first reading that ends a wait, or else the one at deadline.
func (r *reportCommand) read(ctx context.Context, cluster *ledger.Ledger, deadline time.Time) (report.Reading, error) {
	reading, err := cluster.CheckedReport(ctx, ledger.ReportedKinds()...)
	if errors.Is(err, store.ErrDenied) {
		cluster.WithoutKeys = true
		reading, err = cluster.CheckedReport(ctx, ledger.ReportedKinds()...)
	}
	mayChange := err == nil && !endsWait(reading) || errors.Is(err, store.ErrUnavailable)
	if !mayChange || !time.Now().Before(deadline) {
		return reading, err
	}

	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var logged string
	reading, err = cluster.AwaitReport(limited, func(reading report.Reading) bool {
		if reading.Reason != logged && !endsWait(reading) {
			r.Log.Info(string(reading.State), "cluster", cluster.Cluster, "reason", reading.Reason)
			logged = reading.Reason
		}
		return endsWait(reading)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return reading, nil
	}
	return reading, err
}

func endsWait(reading report.Reading) bool {
	return reading.State == report.Settled || reading.State == report.Attention
}

func (r *reportCommand) print(out io.Writer, readings []report.Reading, histories []report.History, listed bool) error {
	now := time.Now()
	switch {
	case r.history && r.asJSON:
		return writeOneOrAll(out, histories, listed)
	case r.history:
		return report.WriteHistories(out, histories, now)
	case r.asJSON:
		return writeOneOrAll(out, readings, listed)
	case listed:
		return report.WriteOverview(out, readings, now)
	}
	return readings[0].WriteTable(out, now)
}

// writeOneOrAll writes a JSON array for a listing, and an object for one cluster.
func writeOneOrAll[T any](out io.Writer, values []T, listed bool) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	if listed {
		return encoder.Encode(values)
	}
	return encoder.Encode(values[0])
}

func exitForReadings(readings []report.Reading) error {
	anyIs := func(states ...report.State) bool {
		return slices.ContainsFunc(readings, func(reading report.Reading) bool { return slices.Contains(states, reading.State) })
	}
	switch {
	case anyIs(report.Attention, report.Unknown):
		return exitError(exitFailure)
	case anyIs(report.Rolling, report.Waiting):
		return exitError(exitUnfinished)
	}
	return nil
}
