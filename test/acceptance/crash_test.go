package acceptance

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// A writeHook interrupts the next writes of a secret. Either function may be nil.
type writeHook struct {
	times         int
	before, after func()
	// drop keeps the writes from reaching the store.
	drop bool
}

// onWrite returns a count of the writes that hook has met.
func (s *stack) onWrite(name string, hook writeHook) (hits func() int) {
	if s.kv != nil {
		return s.kv.proxy.Inject(vault.Rule{Call: s.kv.writeOf(name), Times: hook.times, Before: hook.before, After: hook.after, Drop: hook.drop}).Hits
	}
	rule := moto.Rule{Secret: secretID(name), When: moto.Call.IsWrite, Times: hook.times}
	if hook.before != nil {
		rule.Before = func(moto.Call) { hook.before() }
	}
	if hook.after != nil {
		rule.After = func(moto.Call) { hook.after() }
	}
	if hook.drop {
		rule.Fault = moto.Drop
	}
	return s.aws.Inject(rule).Hits
}

// crash applies, and kills the provider just before or just after it writes a secret.
func (s *stack) crash(name string, afterWrite bool) {
	s.t.Helper()
	hook := writeHook{times: 1, before: s.KillProvider, drop: true}
	if afterWrite {
		hook = writeHook{times: 1, after: s.KillProvider}
	}
	hits := s.onWrite(name, hook)
	s.Fails("apply -auto-approve")
	equal(s.t, "kills", hits(), 1)
}

func TestAKillAtAnyWriteGivesOneSuccessor(t *testing.T) { eachOrder(t, onMoto, killAtEachWrite) }

// Each crash is in the next generation, the very first included.
func killAtEachWrite(t *testing.T, s *stack, o order) {
	n := 0
	for _, name := range []string{"ca", "roots", "trust", "service-keys", "server-token", "agent-token"} {
		for _, afterWrite := range []bool{true, false} {
			n++
			s.Write(four(generation(n), o.lifecycle))
			s.crash(name, afterWrite)
			kept := func() {}
			if afterWrite {
				kept = s.snapshot(name)
			}
			s.Apply()
			kept()
			s.agrees(n)
			if t.Failed() {
				t.Fatalf("that was with a kill at %s, after the write: %t", name, afterWrite)
			}
		}
	}
	s.Settled()
	for _, name := range secretNames {
		equal(t, "versions of "+name, s.versions(name), n)
	}
}

func TestAFailedRotationCanBeRevertedOrFinished(t *testing.T) {
	eachOrder(t, onMoto, func(t *testing.T, s *stack, o order) {
		s.apply(block(ca, o.lifecycle))
		unchanged := s.snapshot("roots", "ca", "trust")
		s.Write(block(ca, generation(2), o.lifecycle))
		s.crash("roots", false)
		s.apply(block(ca, o.lifecycle))
		unchanged()

		// An error after the write that commits.
		denial := s.aws.Inject(moto.Rule{Secret: secretID("trust"), When: moto.Call.IsWrite, Fault: moto.Deny})
		s.Write(block(ca, generation(2), o.lifecycle))
		s.Fails("apply -auto-approve", "secretsmanager:PutSecretValue", secretID("trust"))
		committed := s.snapshot("roots")
		denial.Remove()
		s.Apply()
		s.Settled()
		committed()
		equal(t, "trust's serial", s.record("trust").String("serial"), "2")
	})
}

func TestRacingAppliesHaveOneWinner(t *testing.T) { eachOrder(t, onMoto, raceApplies) }

func raceApplies(t *testing.T, a *stack, o order) {
	b := a.another()
	for n := 1; n <= 2; n++ {
		// Neither write reaches the store until both runs have made their keys.
		both, arrived := make(chan struct{}), make(chan struct{}, 1)
		writers := a.onWrite("roots", writeHook{times: 2, before: func() {
			select {
			case arrived <- struct{}{}:
			default:
				close(both)
			}
			select {
			case <-both:
			case <-time.After(rig.Patience):
			}
		}})
		var results [2]rig.Result
		var group sync.WaitGroup
		for _, s := range []*stack{a, b} {
			s.Write(four(generation(n), o.lifecycle))
			s.Must("plan", "-out", "plan")
		}
		for i, s := range []*stack{a, b} {
			group.Go(func() { results[i] = s.Run("apply", "plan") })
		}
		group.Wait()
		equal(t, "writers at the gate", writers(), 2)
		for i, s := range []*stack{a, b} {
			if results[i].Code != 0 {
				t.Fatalf("generation %d: %s", n, results[i])
			}
			s.agrees(n)
		}
		tf.Says(t, fmt.Sprint(results), "Adopting the stored identity")
		equal(t, "versions of the roots", a.versions("roots"), n)
	}
}

func TestFaultsEndInOneIdentity(t *testing.T) {
	t.Parallel()
	isRead := func(c moto.Call) bool { return c.Action == "GetSecretValue" }
	for name, rule := range map[string]moto.Rule{
		"throttling":      {Fault: moto.Throttle, Times: 2},
		"false not-found": {Fault: moto.NotFound, When: isRead, Times: 3},
		"stale read":      {Fault: moto.Stale, When: isRead, Times: 2},
		"lost reply":      {Fault: moto.LoseReply, When: moto.Call.IsWrite, Times: 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachCLI(t, onMoto, func(t *testing.T, s *stack) {
				// inject hits each secret, from now on or from its next write on.
				inject := func(fromWrite bool) (injections []*moto.Injection) {
					for _, name := range secretNames {
						each, started := rule, !fromWrite
						each.Secret = secretID(name)
						each.When = func(c moto.Call) bool {
							started = started || c.IsWrite()
							return started && (rule.When == nil || rule.When(c))
						}
						injections = append(injections, s.aws.Inject(each))
					}
					return injections
				}
				// The first apply meets the fault as it writes, and the second as it refreshes too.
				for n := 1; n <= 2; n++ {
					injections := inject(true)
					if n == 2 && name != "lost reply" {
						injections = append(injections, inject(false)...)
					}
					s.apply(four(generation(n)))
					s.agrees(n)
					for _, injection := range injections {
						equal(t, "the fault was met", injection.Hits() > 0, true)
						injection.Remove()
					}

					// Without state, a wrong answer could pass for a new cluster.
					unchanged := s.snapshot()
					s.loseState()
					injections = inject(false)
					s.Apply()
					s.agrees(n)
					unchanged()
					for _, injection := range injections {
						injection.Remove()
					}
				}
				inject(false)
				s.Settled()
				for _, name := range secretNames {
					equal(t, "versions of "+name, s.aws.Versions(secretID(name)), 2)
				}
			})
		})
	}
}

// A first generation is planned on DescribeSecret's word alone.
func TestAFalseAbsenceOverwritesNothing(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		s.apply(four())
		unchanged := s.snapshot()
		s.loseState()
		for _, name := range secretNames {
			actedOn := false
			s.aws.Inject(moto.Rule{Secret: secretID(name), Fault: moto.NotFound, When: func(c moto.Call) bool {
				actedOn = actedOn || c.Action != "DescribeSecret"
				return !actedOn
			}})
		}
		s.aws.ResetCalls()
		s.Apply()
		equal(t, "creates that were tried", s.aws.Count("CreateSecret"), len(secretNames))
		s.agrees(1)
		unchanged()
	})
}
