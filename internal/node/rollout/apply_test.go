package rollout

import (
	"context"
	"errors"
	"slices"
	"testing"
)

var errEffect = errors.New("it broke")

// recorder lists the effects that it is asked for, and fails one of them.
type recorder struct {
	calls []string
	// failAt is the number of the call that fails, from 1. interrupt, if set, is called first.
	failAt    int
	interrupt func()
	// memories has all that was remembered.
	memories []Memory
}

func (r *recorder) call(name string) error {
	r.calls = append(r.calls, name)
	if len(r.calls) != r.failAt {
		return nil
	}
	if r.interrupt != nil {
		r.interrupt()
	}
	return errEffect
}

func (r *recorder) last() Memory { return r.memories[len(r.memories)-1] }

func (r *recorder) RestoreFiles() error                   { return r.call("restore") }
func (r *recorder) Publish(context.Context, Report) error { return r.call("publish") }
func (r *recorder) SwapLock(context.Context, Lock) error  { return r.call("lock") }
func (r *recorder) Configure(TokenFiles) error            { return r.call("configure") }
func (r *recorder) Do(context.Context, Chore) error       { return r.call("chore") }
func (r *recorder) ReplaceFiles(Replacement) error        { return r.call("replace") }
func (r *recorder) Submit(context.Context, Round) error   { return r.call("submit") }
func (r *recorder) PrepareRestart([]string) error         { return r.call("prepare") }
func (r *recorder) Restart(context.Context) error         { return r.call("restart") }

func (r *recorder) PublishTurn(context.Context, Turn) error { return r.call("turn") }

func (r *recorder) Remember(memory Memory) error {
	r.memories = append(r.memories, memory)
	return r.call("remember")
}

// Recall answers as if the service's start had tried another token.
func (r *recorder) Recall() (Memory, error) {
	memory := r.last()
	memory.Tried = 9
	return memory, r.call("recall")
}

func TestEffectsKeepTheirOrderAndStopAtAFailure(t *testing.T) {
	everything := Decision{
		Verdict: Act, RestoreFiles: true, Report: &Report{}, Lock: &Lock{},
		Configure: &TokenFiles{}, Replace: &Replacement{}, Submit: &Round{}, Restart: &Attempt{},
	}
	order := []string{
		"restore", "remember", "publish", "lock", "configure", "replace", "submit", "remember",
		"prepare", "remember", "restart", "recall", "remember",
	}
	// A call or a restart that fails is still remembered.
	cleanUp := map[string][]string{"submit": {"remember"}, "restart": {"recall", "remember"}}
	for i, name := range order {
		on := &recorder{failAt: i + 1}
		err := everything.Apply(t.Context(), on)
		want := slices.Concat(order[:i+1], cleanUp[name])
		if !errors.Is(err, errEffect) || !slices.Equal(on.calls, want) {
			t.Errorf("if %s fails: got %v and %v, want %v", name, on.calls, err, want)
		}
	}

	on := &recorder{}
	if err := settled().Apply(t.Context(), on); err != nil || !slices.Equal(on.calls, []string{"remember"}) {
		t.Errorf("with nothing to do: got %v and %v", on.calls, err)
	}
}

func TestOnlyAStepWithoutTheLockGoesOnWithoutItsReport(t *testing.T) {
	for verdict, want := range map[Verdict]error{Act: nil, Waiting: errEffect} {
		err := Decision{Verdict: verdict, Report: &Report{}}.Apply(t.Context(), &recorder{failAt: 2})
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", verdict, err, want)
		}
	}
}

func TestWhatIsRememberedOfACallOrARestart(t *testing.T) {
	call := Decision{Submit: &Round{ID: "r", Submissions: 2}, Memory: Memory{LastFailure: &Failure{Cause: "submit/r", Count: 1}}}
	restart := Decision{Restart: &Attempt{Cause: "renew"}, Configure: &TokenFiles{ServerToken: 2}}
	for name, c := range map[string]struct {
		decision    Decision
		failAt      int
		interrupted bool
		want        func(Memory) bool
	}{
		"a call that succeeded": {
			decision: call, want: func(m Memory) bool { return m.Submitted == "r/2" && m.LastFailure == nil },
		},
		"a call that failed": {
			decision: call, failAt: 2, want: func(m Memory) bool { return m.Submitted == "" && m.LastFailure.Count == 2 },
		},
		"a call that was interrupted": {
			decision: call, failAt: 2, interrupted: true, want: func(m Memory) bool { return m.Submitted == "" && m.LastFailure.Count == 1 },
		},
		"a restart that succeeded, and what the start noted": {
			decision: restart, want: func(m Memory) bool { return m.Attempt.Issued && m.Attempt.Error == "" && m.Tried == 9 },
		},
		"a restart that failed": {
			decision: restart, failAt: 5, want: func(m Memory) bool { return !m.Attempt.Issued && m.Attempt.Error == errEffect.Error() },
		},
		"a restart that was interrupted": {
			decision: restart, failAt: 5, interrupted: true, want: func(m Memory) bool { return !m.Attempt.Issued && m.Attempt.Error == "" },
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		on := &recorder{failAt: c.failAt}
		if c.interrupted {
			on.interrupt = cancel
		}
		err := c.decision.Apply(ctx, on)
		cancel()
		if (err != nil) != (c.failAt != 0) || !c.want(on.last()) {
			t.Errorf("%s: got %v, and it remembers %s", name, err, asJSON(t, on.last()))
		}
	}
}

func TestAStartIsToldWhichCandidateSyncChose(t *testing.T) {
	for name, c := range map[string]struct {
		tokens     *TokenFiles
		candidates []int
		planned    int
	}{
		"a choice":       {tokens: &TokenFiles{ServerToken: 2}, candidates: []int{1, 2}, planned: 2},
		"no candidates":  {tokens: &TokenFiles{ServerToken: 2}},
		"no token files": {candidates: []int{1, 2}},
	} {
		on := &recorder{}
		decision := Decision{Restart: &Attempt{}, Configure: c.tokens, Memory: Memory{Passwords: c.candidates}}
		if err := decision.Apply(t.Context(), on); err != nil {
			t.Fatal(err)
		}
		during := on.memories[1]
		if during.Planned != c.planned || during.Tried != c.planned || on.last().Planned != 0 {
			t.Errorf("%s: it remembers %s", name, asJSON(t, on.memories))
		}
	}
}
