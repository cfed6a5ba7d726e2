package rollout

import "testing"

func TestRetiredCAsAreTakenFromAggregatedAPIServers(t *testing.T) {
	lingering := func(v *View) { v.Revocation = &Revocation{UID: "first", Retired: "R1", Digest: "1"} }
	with := func(change func(*Revocation)) edit {
		return func(v *View) { change(v.Revocation) }
	}
	peerHasOldCAs := peerReports(func(r *Report) { r.Running.KeysDigest = "older" })
	noted := with(func(r *Revocation) { r.Deletion = Deletion{For: "1", UID: "first", At: noon} })
	deleted := with(func(r *Revocation) { r.UID = "" })
	writtenAgain := with(func(r *Revocation) { r.UID = "second" })
	moreRetired := with(func(r *Revocation) { r.Digest = "2" })
	foreign := with(func(r *Revocation) { r.Foreign = "OWN" })
	unchecked := func(v *View) { v.Revocation = &Revocation{Unchecked: "timeout"} }

	checkRules(t, func() View { return edited(quietServer(), []edit{lingering}) }, map[string]rule{
		"the ConfigMap is deleted":               {want: "act, revoke", says: "retired CA R1"},
		"even while the window is closed":        {given: []edit{closed}, want: "act, revoke"},
		"not while a server would put them back": {given: []edit{peerHasOldCAs}, want: "waiting", says: "until server b"},
		"or may":                                 {given: []edit{peerSilent}, want: "waiting", says: "until server b"},
		"nor in a round":                         {given: []edit{inPhase(Announced)}, want: "waiting", says: "is prepared"},
		"a deletion that was only noted is made": {given: []edit{noted}, want: "act, revoke"},
		"it has to be written again":             {given: []edit{noted, deleted}, want: "waiting", says: "yet to write"},
		"a CA that comes back is not fought":     {given: []edit{noted, writtenAgain}, want: "attention", says: "put that CA back"},
		"but the next retirement's is deleted":   {given: []edit{noted, writtenAgain, moreRetired}, want: "act, revoke"},
		"the user's own CA is not deleted":       {given: []edit{foreign}, want: "attention", says: "your CA OWN"},
		"not to know is not to be settled":       {given: []edit{unchecked}, want: "waiting", says: "timeout"},
	})
	checkRules(t, quietFilesServer, map[string]rule{
		"a controller with its own files does the same": {given: []edit{lingering}, want: "act, revoke"},
	})
}
