package etcdnode

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// withEvents is the view of a host whose two members have yet to load the new root.
func withEvents() View {
	v := stale()
	v.Siblings = []Sibling{{Service: "etcd-events", Cluster: Cluster{
		Own:    new(running("a-events", oldRoot, oldRoot.Cert)),
		Others: []Member{running("b-events", oldRoot, both...), running("c-events", oldRoot, both...)},
	}}}
	return v
}

func TestTwoMembersOfAHostRestartInTheirOwnTurns(t *testing.T) {
	ownWaits := func(v *View) { v.Lock.Holder = "b" }
	ownRestarts := func(v *View) { v.Memory.Attempt = Attempt{Bundle: bundleID(v.Disk), At: v.Now, Issued: true} }
	eventsWait := func(v *View) { v.Siblings[0].Lock.Holder = "b-events" }
	eventsRestart := func(v *View) {
		v.Memory = v.Memory.withAttempt("etcd-events", Attempt{Bundle: bundleID(v.Disk), At: v.Now, Issued: true})
		v.Siblings[0].Lock.Holder = "a-events"
	}
	eventsLoaded := func(v *View) { *v.Siblings[0].Own = running("a-events", oldRoot, both...) }
	oneCommand := func(v *View) { v.SiblingBlocker = errors.New("the command knows one service") }
	type edits = []func(*View)
	for name, test := range map[string]struct {
		edits    edits
		want     string
		sibling  string
		attempts int
	}{
		"the host's own goes first":     {edits: edits{oneCommand}, want: "act: restart etcd"},
		"and alone":                     {edits: edits{ownRestarts}, want: "working: etcd is restarting"},
		"then the other":                {edits: edits{loadBoth}, want: "act: service etcd-events: restart", sibling: "etcd-events"},
		"or while the first must wait":  {edits: edits{ownWaits}, want: "act: service etcd-events: restart", sibling: "etcd-events"},
		"both wait":                     {edits: edits{ownWaits, eventsWait}, want: "waiting: etcd must restart"},
		"its own cluster's lock counts": {edits: edits{loadBoth, eventsWait}, want: "waiting: service etcd-events: etcd must", sibling: "etcd-events"},
		"it is restarting":              {edits: edits{loadBoth, eventsRestart}, want: "working: service etcd-events", sibling: "etcd-events", attempts: 1},
		"it is back":                    {edits: edits{loadBoth, eventsRestart, eventsLoaded}, want: "act: service etcd-events: give up", sibling: "etcd-events"},
		"both are done":                 {edits: edits{loadBoth, eventsLoaded}, want: "settled: "},
		"it cannot be restarted":        {edits: edits{loadBoth, oneCommand}, want: "attention: service etcd-events", sibling: "etcd-events"},
	} {
		v := withEvents()
		for _, edit := range test.edits {
			edit(&v)
		}
		d := v.decide(Plan{}, nil, "")
		got := d.Verdict.String() + ": " + d.Reason
		if !strings.HasPrefix(got, test.want) || d.Sibling != test.sibling || len(d.Memory.SiblingAttempts) != test.attempts {
			t.Errorf("%s: got %+v", name, d)
		}
		if d.Memory.Attempt != v.Memory.Attempt || d.Verdict == rollout.Waiting && !d.PollSoon || d.Verdict == rollout.Settled && d.PollSoon {
			t.Errorf("%s: got %+v", name, d)
		}
		if want := test.sibling != ""; (v.clusterOf(d.Sibling).Own.Name == "a-events") != want {
			t.Errorf("%s: the lock is the other cluster's", name)
		}
	}
}

func TestTrustIsKeptForTheSecondClusterToo(t *testing.T) {
	v := withEvents()
	v.Store = both[:1]
	v.Retiring = true
	v.Grace = 0
	v.Cluster = Cluster{Own: new(running("a", newRoot))}
	events := &v.Siblings[0]
	want := func(waitsFor string) {
		t.Helper()
		if permission, got := v.permission(); permission.DropTrust != (waitsFor == "") || !strings.Contains(got, waitsFor) {
			t.Errorf("it waits for %q, want %q", got, waitsFor)
		}
	}
	want("member a-events")
	*events.Own = running("a-events", newRoot)
	want("member b-events")
	events.Others = nil
	want("")
	*events.Own = Member{Name: "a-events", UnhealthyReason: errDown}
	events.ReadError = errDown
	want("service etcd-events: connection refused")
	if d := v.decide(Plan{}, nil, ""); !strings.HasPrefix(d.Warning, "service etcd-events: etcd does not answer") {
		t.Errorf("the warning is %q", d.Warning)
	}
}

func TestWhichServicesRunOnTheHostsFiles(t *testing.T) {
	const (
		ours   = " --trusted-ca-file=/etc/ssl/etcd/ssl/ca.pem"
		first  = "ExecStart=/usr/bin/etcd --listen-client-urls=https://0.0.0.0:2379" + ours
		second = "ExecStart=/usr/bin/etcd --listen-client-urls=https://10.0.0.1:2383"
		events = "EnvironmentFile=-/etc/etcd-events.env\n"
	)
	type units = map[string]string
	for name, test := range map[string]struct {
		units  units
		chosen string
		want   string
	}{
		"none":                   {want: "etcd 127.0.0.1:2379"},
		"another name":           {units: units{"store": first}, want: "store 127.0.0.1:2379"},
		"another address":        {units: units{"store": second + ours}, want: "store 10.0.0.1:2383"},
		"Kubespray on the host":  {units: units{"etcd": first, "etcd-events": events + "ExecStart=/usr/bin/etcd"}, want: "etcd 127.0.0.1:2379, etcd-events 127.0.0.1:2383"},
		"Kubespray in Docker":    {units: units{"etcd": first, "etcd-events": events + "ExecStart=/usr/bin/etcd-events"}, want: "etcd 127.0.0.1:2379, etcd-events 127.0.0.1:2383"},
		"the usual name is last": {units: units{"main": first, "etcd": second + ours}, want: "main 127.0.0.1:2379, etcd 10.0.0.1:2383"},
		"one was named":          {units: units{"a": first, "b": second + ours}, chosen: "b", want: "b 10.0.0.1:2383, a 127.0.0.1:2379"},
		"through a link":         {units: units{"etcd": first, "b": second + " --peer-trusted-ca-file=/link.pem"}, want: "etcd 127.0.0.1:2379, b 10.0.0.1:2383"},
		"another CA":             {units: units{"etcd": first, "b": second + " --trusted-ca-file=/etc/etcd-events.env"}, want: "etcd 127.0.0.1:2379"},
		"the same member twice":  {units: units{"etcd": first, "old": first}, want: "etcd 127.0.0.1:2379"},
		"no address":             {units: units{"etcd": first, "b": "ExecStart=/usr/bin/etcd" + ours}, want: "etcd 127.0.0.1:2379, a problem"},
		"nothing to be read":     {units: units{"etcd": first, "b": "ExecStart=/usr/bin/etcd --config-file=/absent"}, want: "etcd 127.0.0.1:2379, a warning"},
	} {
		n := etcdHost(t)
		put := func(name, text string) {
			pkitest.Must(0, n.Host.Update(host.File{Path: name, Content: pki.NewSecret(text), Mode: 0o755}))
		}
		put("/etc/ssl/etcd/ssl/ca.pem", "")
		put("/etc/etcd-events.env", "ETCD_LISTEN_CLIENT_URLS=https://10.0.0.1:2383,https://127.0.0.1:2383\nETCD_TRUSTED_CA_FILE=/etc/ssl/etcd/ssl/ca.pem\n")
		put("/usr/bin/etcd-events", "#!/bin/bash\n/usr/bin/docker run --env-file=/etc/etcd-events.env --net=host quay.io/coreos/etcd:v3.5.9\n")
		put("/etc/systemd/system/multi-user.target.wants/.keep", "")
		pkitest.Must(0, os.Symlink("etc/ssl/etcd/ssl/ca.pem", n.Host.Path("/link.pem")))
		for unit, text := range test.units {
			put("/etc/systemd/system/"+unit+".service", "[Service]\n"+text+"\n")
			pkitest.Must(0, os.Symlink("../"+unit+".service", n.Host.Path("/etc/systemd/system/multi-user.target.wants/"+unit+".service")))
		}
		local := n.findServices(service.NewFinder(n.Host, "", "").Find(etcd.Spec), test.chosen)
		got := local.name + " " + local.endpoint
		for _, sibling := range local.siblings {
			got += fmt.Sprintf(", %s %s", sibling.name, sibling.Endpoint())
		}
		got += strings.Repeat(", a problem", len(local.problems)) + strings.Repeat(", a warning", len(local.warnings))
		if got = strings.ReplaceAll(got, "https://", ""); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestWhatIsSaidOfTheFirstMemberIsNotLost(t *testing.T) {
	v := withEvents()
	*v.Siblings[0].Own = running("a-events", oldRoot, both...)
	v.Lock.Holder = "b"
	if d := v.decide(Plan{}, nil, ""); !d.PollSoon || d.Warning != "" {
		t.Errorf("while it waits for its turn: %+v", d)
	}

	*v.Own = Member{Name: "a", UnhealthyReason: errDown}
	v.ReadError = errDown
	*v.Siblings[0].Own = Member{Name: "a-events", UnhealthyReason: errDown}
	v.Siblings[0].ReadError = errDown
	d := v.decide(Plan{}, nil, "")
	if said := d.Warning + v.allClusters().ReadError.Error(); d.Warning == "" || strings.Contains(said, "etcd-events") {
		t.Errorf("while both are down: %s", said)
	}
}

func TestLocalMembers(t *testing.T) {
	if got := withEvents().localMembers(); len(got) != 2 || got[0].Name != "a" || got[1].Name != "a-events" {
		t.Errorf("a host has %+v", got)
	}
	if got := (View{}).localMembers(); got != nil {
		t.Errorf("a client has %+v", got)
	}
}
