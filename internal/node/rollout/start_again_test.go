package rollout

import (
	"slices"
	"testing"
	"time"
)

// leftDown is the view some time after a renewal's restart was last found to have failed.
func leftDown(ago time.Duration, count int) edit {
	return func(v *View) {
		longDown(v)
		failedAgo("renew", ago, count)(v)
		v.Memory.Attempt = &Attempt{Cause: "renew", At: noon.Add(-ago - policy.Timeout), StartID: v.StartID, Leaves: []string{"x"}, Error: "it failed"}
	}
}

func TestAServiceThatOurRestartLeftDownIsStartedAgain(t *testing.T) {
	const again = "act, restart renew"
	rules := map[string]rule{
		"after the pause, for the same leaves": {
			given: []edit{leftDown(2*time.Minute, 1)}, want: again, says: "left the service down",
			and: func(d Decision) bool { return slices.Equal(d.Restart.Leaves, []string{"x"}) },
		},
		"not before":                      {given: []edit{leftDown(time.Minute, 1)}, want: "attention"},
		"three times":                     {given: []edit{leftDown(day, 3)}, want: again},
		"and no more":                     {given: []edit{leftDown(day, 4)}, want: "attention"},
		"not if it runs and is not ready": {given: []edit{leftDown(day, 1), unready}, want: "attention"},
		"not if a start would do harm":    {given: []edit{leftDown(day, 1), restartBlocked}, want: "attention"},
		"not if someone else stopped it":  {given: []edit{longDown, failedAgo("renew", day, 1)}, want: "attention"},
	}
	t.Run("server", func(t *testing.T) { checkRules(t, quietServer, rules) })
	t.Run("agent", func(t *testing.T) { checkRules(t, quietAgent, rules) })
}
