package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

const (
	defaultRolloutTimeout = time.Hour
	reportErrorTitle      = "Cannot read the cluster's report"
)

// rolloutResource waits for a cluster. It owns nothing, so a wait that fails
// cannot taint or empty the state of a resource that holds keys.
type rolloutResource struct{ backend *backend }

type rolloutModel struct {
	Cluster       types.String   `tfsdk:"cluster"`
	Generations   types.Map      `tfsdk:"generations"`
	RetiredBefore types.Map      `tfsdk:"retired_before"`
	Timeouts      timeouts.Value `tfsdk:"timeouts"`

	CreateWithoutReport types.Bool `tfsdk:"create_without_report"`
}

func (m rolloutModel) goal() report.Goal {
	return report.Goal{Generations: generationsOf(m.Generations), RetiredBefore: generationsOf(m.RetiredBefore)}
}

func (m rolloutModel) hasGoalOf(other rolloutModel) bool {
	return m.Cluster.Equal(other.Cluster) && m.Generations.Equal(other.Generations) && m.RetiredBefore.Equal(other.RetiredBefore)
}

func (m rolloutModel) hasRotated() bool {
	for _, generation := range m.goal().Generations {
		if generation > 1 {
			return true
		}
	}
	return false
}

// generationsOf gives 0, which asks for nothing, for a null.
func generationsOf(value types.Map) map[report.Subject]int {
	generations := map[report.Subject]int{}
	for name, generation := range value.Elements() {
		generations[report.Subject(name)] = intOf(generation)
	}
	return generations
}

func (*rolloutResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_rollout"
}

func (*rolloutResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	// These are maps because Terraform drops a misspelt attribute of an object without a word.
	bySubject := []validator.Map{
		mapvalidator.KeysAre(oneOf(report.Subjects())),
		mapvalidator.ValueInt64sAre(validGeneration()),
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Waits until every node of a cluster runs the given generations. " +
			"It goes by the cluster's report, so the servers need `report = true` on `k3spki_node`. " +
			"It fails at once if the cluster has seen the change and needs attention. " +
			"A wait that fails or is interrupted loses nothing, and the next apply waits again. Destroying it does nothing.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"generations": schema.MapAttribute{
				Required:    true,
				ElementType: types.Int64Type,
				Validators:  bySubject,
				MarkdownDescription: "The `generation` to wait for, by `cluster_ca`, `service_keys`, `server_token` or `agent_token`. " +
					"A later generation counts too. An item that is left out or null is not waited for.",
			},
			"retired_before": schema.MapAttribute{
				Optional:    true,
				ElementType: types.Int64Type,
				Validators:  bySubject,
				MarkdownDescription: "The `retire_before` to wait for, by `cluster_ca` or `service_keys`. " +
					"The wait ends once the cluster refuses every earlier generation, so it includes what is left of the grace period.",
			},
			"create_without_report": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Creates the resource at once if the cluster has no current report, so that the servers can be launched after it. " +
					"Every later change waits, with or without a report. Defaults to `false`.",
			},
		},
		Blocks: map[string]schema.Block{
			"timeouts": timeouts.Block(ctx, timeouts.Opts{
				Create:            true,
				Update:            true,
				CreateDescription: "How long the first wait may take, such as `30m` or `2h`. Defaults to `1h`.",
				UpdateDescription: "How long each later wait may take. Defaults to `1h`.",
			}),
		},
	}
}

func (r *rolloutResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan rolloutModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	timeout, diags := plan.Timeouts.Create(ctx, defaultRolloutTimeout)
	resp.Diagnostics.Append(diags...)
	if resp.Diagnostics.HasError() {
		return
	}
	if r.createWaits(ctx, plan, &resp.Diagnostics) {
		r.wait(ctx, plan, timeout, &resp.Diagnostics)
	}
	if resp.Diagnostics.HasError() {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
}

// createWaits reports whether there is a cluster for the first wait to wait for.
func (r *rolloutResource) createWaits(ctx context.Context, plan rolloutModel, diags *diag.Diagnostics) bool {
	if !plan.CreateWithoutReport.ValueBool() {
		return true
	}
	cluster := plan.Cluster.ValueString()
	l, err := r.backend.ledger(cluster)
	if reportError(diags, reportErrorTitle, err) {
		return false
	}
	reading, err := l.CheckedReport(ctx, ledger.ReportedKinds()...)
	if reportError(diags, reportErrorTitle, err) {
		return false
	}
	if reading.State != report.Unknown {
		return true
	}
	isNew := !reading.Exists && !plan.hasRotated()
	if !isNew {
		diags.AddWarning(fmt.Sprintf("Did not wait for cluster %q", cluster), plan.goal().Explain(reading)+
			" If its servers are running, check that they have report = true on k3spki_node. The next change waits in any case.")
	}
	return false
}

// Update leaves the old goal in state if it fails, so that the next apply waits again.
func (r *rolloutResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior rolloutModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	timeout, diags := plan.Timeouts.Update(ctx, defaultRolloutTimeout)
	resp.Diagnostics.Append(diags...)
	if resp.Diagnostics.HasError() {
		return
	}
	if !plan.hasGoalOf(prior) {
		r.wait(ctx, plan, timeout, &resp.Diagnostics)
	}
	if resp.Diagnostics.HasError() {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
}

// Read changes nothing: the resource records a wait that has ended.
func (*rolloutResource) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (*rolloutResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (r *rolloutResource) wait(ctx context.Context, plan rolloutModel, timeout time.Duration, diags *diag.Diagnostics) {
	cluster := plan.Cluster.ValueString()
	l, err := r.backend.ledger(cluster)
	if reportError(diags, reportErrorTitle, err) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	goal := plan.goal()
	var logged string
	reading, err := l.AwaitReport(ctx, func(reading report.Reading) bool {
		if progress := goal.Explain(reading); progress != logged {
			tflog.Info(ctx, "Waiting for the cluster", map[string]any{"cluster": cluster, "progress": progress})
			logged = progress
		}
		return goal.Check(reading) != report.Pending
	})

	detail := goal.Explain(reading) + "\n\n" + goal.Advise(reading)
	needsAttention := fmt.Sprintf("Cluster %q needs attention", cluster)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		diags.AddError(fmt.Sprintf("Timed out after %s waiting for cluster %q", timeout, cluster), detail)
	case errors.Is(err, context.Canceled):
		diags.AddError(fmt.Sprintf("The wait for cluster %q was interrupted", cluster), detail)
	case err != nil:
		reportError(diags, reportErrorTitle, err)
	case goal.Check(reading) == report.Stuck:
		diags.AddError(needsAttention, detail)
	case reading.State == report.Attention:
		diags.AddWarning(needsAttention, "Every node runs what was waited for. "+goal.Explain(reading))
	}
}
