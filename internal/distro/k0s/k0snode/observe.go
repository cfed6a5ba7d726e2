package k0snode

import (
	"context"
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Observe implements syncer.Machine.
func (m Machine) Observe(_ context.Context, known syncer.Known) (syncer.Findings, error) {
	stored := known.Stored
	if stored == nil {
		return syncer.Findings{}, nil
	}
	// A worker's records are of no use to a controller, nor the other way round.
	recordsOfWorker := stored.CA == nil
	if recordsOfWorker != m.facts.IsAgent {
		return syncer.Findings{}, nil
	}
	cas, err := m.observeCAs(stored, known.View.Now)
	if err != nil {
		return syncer.Findings{}, err
	}
	files := &rollout.Files{
		Serials:      rollout.Serials{CA: stored.Trust.Serial},
		Disk:         rollout.Digests{CAs: cas.diskDigest},
		Trust:        steps.Digest(stored.Trust.Bundle()),
		CAs:          cas.nextDigest,
		Expired:      cas.expired,
		Servers:      known.Servers.Present,
		Refusal:      cas.refusal,
		OtherCluster: cas.otherCluster,
	}
	if m.facts.IsAgent {
		pending := pendingFiles{host: m.host, cas: cas.files}
		return syncer.Findings{Files: files, Items: []report.Item{cas.item}, ReplaceFiles: pending.write, Question: m.askForCA}, nil
	}
	return m.observeController(known, files, cas)
}

// observeController adds the service keys and the tokens, which only a controller has.
func (m Machine) observeController(known syncer.Known, files *rollout.Files, cas caFindings) (syncer.Findings, error) {
	stored := known.Stored
	keys, err := m.observeKeys(stored.ServiceKeys)
	if err != nil {
		return syncer.Findings{}, err
	}
	files.ServiceKeys = stored.ServiceKeys.Serial
	files.Disk.Keys = keys.disk
	files.Keys = keys.next
	files.Summary = keys.summary
	if keys.otherCluster != "" {
		files.OtherCluster = keys.otherCluster
	}

	tokens, err := m.observeTokens(*stored)
	if err != nil {
		return syncer.Findings{}, err
	}
	files.ServerToken = stored.ServerToken.Generation
	files.AgentToken = stored.AgentToken.Generation
	files.Tokens = len(tokens.files) > 0
	if tokens.refusal != "" {
		files.Refusal = tokens.refusal
	}

	var runs rollout.Generations
	if view := known.View; view.Health == rollout.Ready {
		loaded := loadedDigests(view, files.Disk)
		noteServed(&cas.item, loaded.CAs == files.Disk.CAs)
		noteServed(&keys.item, loaded.Keys == files.Disk.Keys)
		if loaded == files.Disk {
			runs = rollout.Generations{Known: true, CA: cas.span, ServiceKeys: keys.span}
		}
	}
	pending := pendingFiles{host: m.host, tokens: tokens.files, cas: cas.files, keys: keys.files}
	return syncer.Findings{
		Files:        files,
		Loss:         keys.loss,
		Items:        []report.Item{cas.item, keys.item, tokens.serverItem, tokens.agentItem},
		Runs:         runs,
		ReplaceFiles: pending.write,
	}, nil
}

// loadedDigests returns what the running service read when it started. Without a
// note of this start, sync has replaced nothing since, so that is what is on disk.
func loadedDigests(view rollout.View, disk rollout.Digests) rollout.Digests {
	loaded := view.Memory.Loaded
	if loaded == nil || loaded.StartID != view.StartID {
		return disk
	}
	return loaded.Digests
}

// noteServed fills in what the running service has of an item.
func noteServed(item *report.Item, runsDisk bool) {
	if runsDisk {
		item.Served = item.Disk
		return
	}
	item.Served = "awaits a restart"
	item.Lag = max(1, item.Lag)
}

// generationItem sets the stored generation beside that on disk, which is 0 for
// one that the store does not have.
func generationItem(kind identity.Kind, stored, disk int) report.Item {
	item := report.Item{Name: string(kind), Stored: strconv.Itoa(stored), Disk: "other", Lag: max(0, stored-disk)}
	if disk > 0 {
		item.Disk = strconv.Itoa(disk)
	}
	return item
}

// absentItem describes a record of which the node has no file.
func absentItem(kind identity.Kind, stored int) report.Item {
	return report.Item{Name: string(kind), Stored: strconv.Itoa(stored), Lag: stored}
}

// pendingFiles has the files that one observation found out of date, as they should be.
type pendingFiles struct {
	host              host.Host
	tokens, cas, keys []host.File
}

// write replaces those that the decision asks for. Each keeps its owner.
func (p pendingFiles) write(replace rollout.Replacement) error {
	var files []host.File
	if replace.Tokens {
		files = append(files, p.tokens...)
	}
	if replace.CAs {
		files = append(files, p.cas...)
	}
	if replace.Keys {
		files = append(files, p.keys...)
	}
	for i := range files {
		files[i].Owner = p.host.OwnerOf(files[i].Path)
	}
	return p.host.Update(files...)
}
