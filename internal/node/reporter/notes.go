package reporter

import (
	"maps"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// notes is what status and the next run of sync need to know.
type notes struct {
	// Failure says why the last try to write failed.
	Failure string        `json:"failure,omitempty"`
	Onsets  report.Onsets `json:"onsets,omitempty"`
}

// loadedNotes reads the file once. The caller holds mu.
func (r *Reporter) loadedNotes() *notes {
	if r.notes == nil {
		var loaded notes
		if state.Read(r.Host, r.Path, &loaded) != nil {
			loaded = notes{} // without them, patience only begins anew
		}
		r.notes = &loaded
		r.saved = loaded
	}
	return r.notes
}

func (r *Reporter) save(current notes) {
	if current.Failure == r.saved.Failure && maps.EqualFunc(current.Onsets, r.saved.Onsets, time.Time.Equal) {
		return
	}
	r.saved = current
	file, err := state.Render(r.Host, r.Path, current, 0o644)
	if err == nil {
		err = r.Host.Update(file)
	}
	if err != nil {
		r.Log.Warn("the notes on reporting could not be kept", "reason", err)
	}
}
