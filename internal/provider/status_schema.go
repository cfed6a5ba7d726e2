package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func (*statusDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	text := func(about string) schema.Attribute {
		return schema.StringAttribute{Computed: true, MarkdownDescription: about}
	}
	number := func(about string) schema.Attribute {
		return schema.Int64Attribute{Computed: true, MarkdownDescription: about}
	}
	counts := map[string]schema.Attribute{
		"total":     number("All of them."),
		"current":   number("Those that are Ready and run what the store holds."),
		"behind":    number("Those that are Ready and have yet to take a change."),
		"down":      number("Those that hold up a rollout because they are not Ready."),
		"ignored":   number("Those that block nothing: they have `k3spki/ignore`, or were not Ready before the change."),
		"unbounded": number("Agents whose release of `k3spki` restarts without waiting for a wave. They are also counted above."),
	}
	progress := map[string]schema.Attribute{
		"lineage":        text("The identity that the reporting server read from the store."),
		"serial":         number("The serial that it read."),
		"stored":         number("The generation that it read."),
		"generation":     number("The lowest generation that any node runs, or 0 if that is not known."),
		"since":          text("When every node was first seen to run that generation."),
		"oldest_trusted": number("The lowest generation that the cluster still accepts, or 0 if that is not known."),
	}
	laggard := map[string]schema.Attribute{
		"name":   text("The node's name."),
		"reason": text("Why it lags."),
	}
	rotation := map[string]schema.Attribute{
		"item":       text("What was rotated."),
		"from":       number("The generation before."),
		"to":         number("The generation after."),
		"stored_at":  text("When the new generation was stored."),
		"live_at":    text("When every node ran it, or null."),
		"retired_at": text("When the old generation was refused everywhere, or null."),
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "What a cluster last reported of itself, for `check` blocks and outputs. " +
			"Its servers report if `k3spki_node` has `report = true`. " +
			"A report that is missing, stale, damaged or about another identity gives the state `unknown`, and no error.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"state":           text("`settled`, `rolling`, `waiting`, `attention` or `unknown`."),
			"reason":          text("One sentence on why."),
			"reported_at":     text("When the report was written, or null."),
			"reported_by":     text("The server that wrote it, or null."),
			"leaf_expires_at": text("The earliest known expiry of a leaf certificate, or null."),
			"ca_expires_at":   text("The earliest expiry of a CA, or null."),
			"supports_incidents": schema.BoolAttribute{
				Computed:            true,
				MarkdownDescription: "Whether every server's release of `k3spki` can carry out an `incident`.",
			},
			"generations": schema.MapAttribute{
				Computed:    true,
				ElementType: types.Int64Type,
				MarkdownDescription: "The generation that every node runs, by `cluster_ca`, `service_keys`, `server_token` and `agent_token`. " +
					"It is 0 where that is not known.",
			},
			"items": schema.MapNestedAttribute{
				Computed:            true,
				NestedObject:        schema.NestedAttributeObject{Attributes: progress},
				MarkdownDescription: "How far each item has come, by the same keys. It is empty if the state is `unknown`.",
			},
			"servers": schema.SingleNestedAttribute{Computed: true, Attributes: counts, MarkdownDescription: "The number of servers in each state."},
			"agents":  schema.SingleNestedAttribute{Computed: true, Attributes: counts, MarkdownDescription: "The number of agents in each state."},
			"laggards": schema.ListNestedAttribute{
				Computed:            true,
				NestedObject:        schema.NestedAttributeObject{Attributes: laggard},
				MarkdownDescription: "The first few nodes that are down or behind.",
			},
			"history": schema.ListNestedAttribute{
				Computed:            true,
				NestedObject:        schema.NestedAttributeObject{Attributes: rotation},
				MarkdownDescription: "The latest rotations, the oldest first.",
			},
		},
	}
}
