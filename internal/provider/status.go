package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// statusDataSource reads a cluster's report.
type statusDataSource struct{ backend *backend }

type statusModel struct {
	Cluster           string                   `tfsdk:"cluster"`
	State             string                   `tfsdk:"state"`
	Reason            string                   `tfsdk:"reason"`
	ReportedAt        types.String             `tfsdk:"reported_at"`
	ReportedBy        types.String             `tfsdk:"reported_by"`
	Generations       map[string]int           `tfsdk:"generations"`
	Items             map[string]progressModel `tfsdk:"items"`
	Servers           countsModel              `tfsdk:"servers"`
	Agents            countsModel              `tfsdk:"agents"`
	Laggards          []laggardModel           `tfsdk:"laggards"`
	LeafExpiresAt     types.String             `tfsdk:"leaf_expires_at"`
	CAExpiresAt       types.String             `tfsdk:"ca_expires_at"`
	SupportsIncidents bool                     `tfsdk:"supports_incidents"`
	History           []rotationModel          `tfsdk:"history"`
}

type progressModel struct {
	Lineage       string       `tfsdk:"lineage"`
	Serial        int          `tfsdk:"serial"`
	Stored        int          `tfsdk:"stored"`
	Generation    int          `tfsdk:"generation"`
	Since         types.String `tfsdk:"since"`
	OldestTrusted int          `tfsdk:"oldest_trusted"`
}

type countsModel struct {
	Total     int `tfsdk:"total"`
	Current   int `tfsdk:"current"`
	Behind    int `tfsdk:"behind"`
	Down      int `tfsdk:"down"`
	Ignored   int `tfsdk:"ignored"`
	Unbounded int `tfsdk:"unbounded"`
}

type laggardModel struct {
	Name   string `tfsdk:"name"`
	Reason string `tfsdk:"reason"`
}

type rotationModel struct {
	Item      string       `tfsdk:"item"`
	From      int          `tfsdk:"from"`
	To        int          `tfsdk:"to"`
	StoredAt  types.String `tfsdk:"stored_at"`
	LiveAt    types.String `tfsdk:"live_at"`
	RetiredAt types.String `tfsdk:"retired_at"`
}

func (*statusDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_status"
}

func (d *statusDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	const title = "Cannot read the cluster's report"
	var cluster string
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("cluster"), &cluster)...)
	if resp.Diagnostics.HasError() {
		return
	}
	l, err := d.backend.ledger(cluster)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	reading, err := l.CheckedReport(ctx, ledger.ReportedKinds()...)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, newStatusModel(reading.Cluster))...)
}

// newStatusModel has empty lists and maps, and no null ones, so that an expression works on any report.
func newStatusModel(cluster report.Cluster) statusModel {
	m := statusModel{
		Cluster:           cluster.Cluster,
		State:             string(cluster.State),
		Reason:            cluster.Reason,
		ReportedAt:        optionalTimeValue(cluster.ReportedAt),
		ReportedBy:        optionalValue(cluster.ReportedBy),
		Generations:       map[string]int{},
		Items:             map[string]progressModel{},
		Servers:           newCountsModel(cluster.Servers),
		Agents:            newCountsModel(cluster.Agents),
		Laggards:          []laggardModel{},
		LeafExpiresAt:     optionalTimeValue(cluster.LeafExpiry),
		CAExpiresAt:       optionalTimeValue(cluster.CAExpiry),
		SupportsIncidents: cluster.SupportsIncidents,
		History:           []rotationModel{},
	}
	for _, subject := range report.Subjects() {
		progress, reported := cluster.Items[subject]
		m.Generations[string(subject)] = progress.Generation
		if reported {
			m.Items[string(subject)] = newProgressModel(progress)
		}
	}
	for _, laggard := range cluster.Laggards {
		m.Laggards = append(m.Laggards, laggardModel{Name: laggard.Name, Reason: laggard.Reason})
	}
	for _, rotation := range cluster.History {
		m.History = append(m.History, newRotationModel(rotation))
	}
	return m
}

func newProgressModel(progress report.Progress) progressModel {
	return progressModel{
		Lineage:       progress.Lineage,
		Serial:        progress.Serial,
		Stored:        progress.Stored,
		Generation:    progress.Generation,
		Since:         optionalTimeValue(progress.Since),
		OldestTrusted: progress.OldestTrusted,
	}
}

func newCountsModel(counts report.Counts) countsModel {
	return countsModel{
		Total:     counts.Total(),
		Current:   counts.Current,
		Behind:    counts.Behind,
		Down:      counts.Down,
		Ignored:   counts.Ignored,
		Unbounded: counts.Unbounded,
	}
}

func newRotationModel(rotation report.Rotation) rotationModel {
	return rotationModel{
		Item:      string(rotation.Subject),
		From:      rotation.From,
		To:        rotation.To,
		StoredAt:  optionalTimeValue(rotation.StoredAt),
		LiveAt:    optionalTimeValue(rotation.LiveAt),
		RetiredAt: optionalTimeValue(rotation.RetiredAt),
	}
}

// optionalTimeValue is null for the zero time.
func optionalTimeValue(t time.Time) types.String {
	if t.IsZero() {
		return types.StringNull()
	}
	return timeValue(t)
}
