package ended

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/ec2"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
)

const (
	gone    = "i-0000000000000000a"
	crashed = "i-0000000000000000b"
	moved   = "i-0000000000000000c"
	stopped = "i-0000000000000000d"
	aged    = "i-0000000000000000e"
)

type cluster struct {
	down    []kube.DownNode
	deleted []string
}

func (c *cluster) NotReady() []kube.DownNode                       { return slices.Clone(c.down) }
func (*cluster) MemberAnswers(_ context.Context, host string) bool { return host == "10.0.0.1" }

func (c *cluster) DeleteIfNotReady(_ context.Context, name string) (bool, error) {
	c.deleted = append(c.deleted, name)
	return true, nil
}

func TestWhatASweepAsksAndDeletes(t *testing.T) {
	calls := 0
	failure := errors.New("throttled")
	var log strings.Builder
	sweeper := Sweeper{Every: time.Minute, Log: slog.New(slog.NewTextHandler(&log, nil))}
	sweeper.States = func(context.Context, []string) (map[string]ec2.State, error) {
		calls++
		return map[string]ec2.State{gone: "terminated", crashed: "terminated", moved: "terminated", stopped: "stopped"}, failure
	}
	c := &cluster{down: []kube.DownNode{{Name: "ip-10-0-0-7"}, {Name: "x-" + gone}, {Name: gone + "0"}}}
	start := time.Now()
	sweep := func(after time.Duration, wantCalls int, wantDeleted ...string) {
		t.Helper()
		sweeper.Sweep(t.Context(), c, start.Add(after))
		if calls != wantCalls || !slices.Equal(c.deleted, wantDeleted) {
			t.Fatalf("after %s: %d calls, and %v deleted", after, calls, c.deleted)
		}
	}
	sweep(0, 0)

	c.down = append(c.down,
		kube.DownNode{Name: crashed, EtcdHost: "10.0.0.2"}, kube.DownNode{Name: moved, EtcdHost: "10.0.0.1"},
		kube.DownNode{Name: gone + ".eu-west-1.compute.internal"}, kube.DownNode{Name: stopped}, kube.DownNode{Name: aged})
	sweep(time.Second, 1)
	failure = nil
	sweep(time.Minute, 1)
	sweep(2*time.Minute, 2, crashed, gone+".eu-west-1.compute.internal")

	c.deleted = nil
	sweep(3*time.Minute, 3, crashed, gone+".eu-west-1.compute.internal")
	for name, want := range map[string]int{aged: 1, moved: 2, stopped: 0} {
		if got := strings.Count(log.String(), "kubectl delete node "+name); got != want {
			t.Errorf("the way out for %s is named %d times, want %d:\n%s", name, got, want, &log)
		}
	}
}
