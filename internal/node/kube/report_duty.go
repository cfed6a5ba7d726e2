package kube

import (
	"context"
	"time"
)

const (
	writeReport Duty = "report"
	// writeReportTerm is how long the other servers wait for a writer that has gone silent.
	writeReportTerm = time.Minute
)

// ReportDuty is the duty to write the cluster's report. It implements reporter.Duty.
type ReportDuty struct {
	API Client
	// Name is this server's.
	Name string
	Now  func() time.Time
}

// Take implements reporter.Duty.
func (d ReportDuty) Take(ctx context.Context) (bool, error) {
	return d.API.TakeDuty(ctx, writeReport, d.Name, d.Now(), writeReportTerm)
}

// GiveUp implements reporter.Duty.
func (d ReportDuty) GiveUp(ctx context.Context) error {
	return d.API.giveUpDuty(ctx, writeReport, d.Name)
}
