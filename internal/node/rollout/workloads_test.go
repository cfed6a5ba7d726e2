package rollout

import (
	"strings"
	"testing"
	"time"
)

// surveyed gives the view a survey for its step, made a minute ago.
func surveyed(pods, secrets Laggards) edit {
	return func(v *View) {
		survey := Survey{At: noon.Add(-time.Minute), Pods: pods, Secrets: secrets}
		v.Workloads = &Workloads{Survey: survey, IsForStep: true, Pods: pods, Secrets: secrets}
	}
}

func laggards(names ...string) Laggards {
	var all Laggards
	for _, name := range names {
		all.Add(name)
	}
	return all
}

func unsurveyed(v *View)       { v.Workloads = &Workloads{} }
func noLaggards(v *View)       { surveyed(Laggards{}, Laggards{})(v) }
func oldPod(v *View)           { surveyed(laggards("a/dns"), Laggards{})(v) }
func oldToken(v *View)         { surveyed(Laggards{}, laggards("a/ci"))(v) }
func fiveOldPods(v *View)      { surveyed(laggards("a/1", "a/2", "a/3", "a/4", "a/5"), Laggards{})(v) }
func ignoresWorkloads(v *View) { v.IgnoreWorkloads = true }
func waived(v *View)           { v.Workloads.Survey.WaivedBy = "b" }
func otherStep(v *View)        { v.Workloads.IsForStep = false }
func unreadableNotes(v *View)  { v.Workloads = &Workloads{Unreadable: "it is newer"} }
func uncheckedSurvey(v *View)  { v.Workloads.Survey.Unchecked = "forbidden" }

func namedPodsRestarted(v *View) {
	v.Workloads.Pods = v.Workloads.Pods.Without(func(string) bool { return true })
}

func surveyAge(age time.Duration) edit {
	return func(v *View) { v.Workloads.Survey.At = noon.Add(-age) }
}

func TestARetirementWaitsForWorkloads(t *testing.T) {
	const (
		announces = "act, record"
		surveys   = "act, survey"
	)
	largeCluster := func(v *View) { v.Workloads.Survey.Listed = 30000 }
	anotherSurveys := func(v *View) { v.Workloads.Surveyor = "b" }
	inGrace := func(v *View) { v.Cluster.Lock.SettledAt = noon }
	start := func() View { return edited(quietServer(), []edit{retiring}) }

	checkRules(t, start, map[string]rule{
		"a step that breaks none needs no survey": {want: announces},
		"one that can begins with a survey":       {given: []edit{unsurveyed}, want: surveys},
		"but not in the grace period":             {given: []edit{unsurveyed, inGrace}, want: "waiting", says: "grace period"},
		"nor while an agent is behind":            {given: []edit{unsurveyed, agentBehind}, want: "waiting", says: "node z"},
		"nor while another server makes one":      {given: []edit{unsurveyed, anotherSurveys}, want: "waiting", says: "about to be checked"},

		"nothing was found":    {given: []edit{noLaggards}, want: announces},
		"a pod is named":       {given: []edit{oldPod}, want: "waiting", says: "cannot retire yet: 1 pod (a/dns) started before"},
		"a Secret is named":    {given: []edit{oldToken}, want: "waiting", says: "the token in 1 Secret (a/ci)"},
		"many pods are summed": {given: []edit{fiveOldPods}, want: "waiting", says: "5 pods (a/1, a/2, a/3 and 2 more)"},

		"the last pod's restart is confirmed by a survey": {given: []edit{oldPod, namedPodsRestarted}, want: surveys},
		"a survey names the next pods":                    {given: []edit{fiveOldPods, namedPodsRestarted}, want: surveys},
		"which a large cluster gets less often": {
			given: []edit{fiveOldPods, namedPodsRestarted, largeCluster}, want: "waiting", says: "2 pods started",
		},
		"an old survey is made again":     {given: []edit{noLaggards, surveyAge(2 * time.Hour)}, want: surveys},
		"and so is one from the future":   {given: []edit{noLaggards, surveyAge(-2 * time.Hour)}, want: surveys},
		"but not while the window's shut": {given: []edit{oldPod, surveyAge(2 * time.Hour), closed}, want: "waiting"},
		"another step's proves nothing":   {given: []edit{noLaggards, otherStep}, want: surveys},
		"nor does one that failed":        {given: []edit{noLaggards, uncheckedSurvey, surveyAge(0)}, want: "waiting", says: "unchecked (forbidden)"},
		"which is tried again":            {given: []edit{noLaggards, uncheckedSurvey}, want: surveys},
		"unreadable notes hold the step":  {given: []edit{unreadableNotes}, want: "waiting", says: "--ignore-workloads"},

		"the override is told to the others": {given: []edit{oldPod, ignoresWorkloads}, want: "act, waive"},
		"who then go on":                     {given: []edit{oldPod, waived}, want: announces},
		"with that step alone":               {given: []edit{oldPod, waived, otherStep}, want: surveys},
		"it needs no readable notes":         {given: []edit{unreadableNotes, ignoresWorkloads}, want: announces},
		"and leaves the grace period alone":  {given: []edit{oldPod, ignoresWorkloads, inGrace}, want: "waiting", says: "grace period"},

		"a round that the first release announced is held": {
			given: []edit{inPhase(Announced), retiring, peersPrepared, oldPod}, want: "waiting",
			and: func(d Decision) bool { return d.Report.Prepared == "" && strings.Contains(d.Report.Problem, "a/dns") },
		},
		"until nothing would break": {given: []edit{inPhase(Announced), retiring, peersPrepared, noLaggards}, want: "act, lock"},
		"a round that has begun is finished": {
			given: []edit{inPhase(Submitting), retiring, heldBy("a"), oldPod}, want: "act, lock, submit",
		},
	})
}

func TestAControllerKeepsAKeyThatSignedASecret(t *testing.T) {
	start := func() View { return edited(quietFilesServer(), []edit{nextKeys("2", "2")}) }
	const drops = "act, lock, keys, restart files/{2 2}"
	checkRules(t, start, map[string]rule{
		"it looks first":           {given: []edit{unsurveyed}, want: "act, survey"},
		"and names the Secret":     {given: []edit{oldToken}, want: "waiting", says: "(a/ci)"},
		"renewed CAs do not wait":  {given: []edit{oldToken, renewedCAs}, want: "act, lock, CAs, restart files/new"},
		"with none, the key goes":  {given: []edit{noLaggards}, want: drops},
		"as it does if overridden": {given: []edit{oldToken, waived}, want: drops},
	})
}

func TestNewRootsAreDatedOnceEveryServerHasThem(t *testing.T) {
	undated := func(v *View) { v.HasUndatedRoots = true }
	checkRules(t, quietServer, map[string]rule{
		"in passing":                {given: []edit{undated}, want: "settled, date roots"},
		"not while one may undo it": {given: []edit{undated, peerSilent}, want: "settled"},
	})
}
