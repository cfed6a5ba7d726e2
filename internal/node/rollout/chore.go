package rollout

// Chore is work around a retirement that one server does for all, through the API alone.
type Chore string

// The chores.
const (
	// DateRoots notes since when the pods' ca.crt has had this server's roots.
	DateRoots Chore = "date roots"
	// SurveyWorkloads lists the workloads, and publishes the [Survey].
	SurveyWorkloads Chore = "survey"
	// WaiveWorkloads publishes that the next step waits for no workload.
	WaiveWorkloads Chore = "waive"
	// RevokeCAs notes the [Deletion], and then deletes the ConfigMap that was read.
	RevokeCAs Chore = "revoke"
)

// withRootDates has new roots dated in passing, as nothing waits for that. It must
// not happen sooner, since ca.crt changes back if a server with the old roots leads.
func (d *decider) withRootDates(decision Decision) Decision {
	idle := decision.Verdict != Act && d.record.Round == nil
	if d.HasUndatedRoots && idle && d.serverWithOtherCAs() == "" {
		decision.Chore = DateRoots
	}
	return decision
}
