package rollout

// Standing is what a server publishes for the one that writes the cluster's report.
// No decision depends on it. The first release publishes none.
type Standing struct {
	// Runs is zero if the server has not read the store.
	Runs Generations `json:"runs,omitzero"`
	// Attention says why the server needs a person, if it does.
	Attention string `json:"attention,omitempty"`
	// Read is the reading of the store on which Attention is based.
	Read Serials `json:"read,omitzero"`
	// LeafExpiry is the first, in seconds since 1970.
	LeafExpiry int64 `json:"leaf_expiry,omitempty"`
	// Incidents is set by a release that carries incidents out.
	Incidents bool `json:"incidents,omitempty"`
}

// AttentionFor returns Attention, unless the store has changed since. The change may be the cure.
func (s Standing) AttentionFor(stored Serials) string {
	if s.Read != (Serials{}) && s.Read.behind(stored) {
		return ""
	}
	return s.Attention
}

// StoredSerials returns the node's reading of the store, or zero if it has none.
func (v View) StoredSerials() Serials {
	serials, _ := v.storedSerials()
	return serials
}

// Generations places a server's CAs and service keys in the store's history.
type Generations struct {
	// Known tells a server whose material has no place there from one that has not looked.
	Known       bool `json:"known"`
	CA          Span `json:"ca"`
	ServiceKeys Span `json:"service_keys"`
}

// Span is the generations that a server uses of one item.
type Span struct {
	// Signs is 0 for material that the store does not have.
	Signs int `json:"signs"`
	// TrustsFrom is the store's retire_before, or 0 if the server trusts more than the store does.
	TrustsFrom int `json:"trusts_from"`
}

// NewSpan is that of a server that signs with one generation. hasSurplus is set
// if it trusts something that the store does not.
func NewSpan(signs, retireBefore int, hasSurplus bool) Span {
	if hasSurplus || signs < retireBefore {
		return Span{Signs: signs}
	}
	return Span{Signs: signs, TrustsFrom: retireBefore}
}
