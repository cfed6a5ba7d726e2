package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/journal"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/k0snode"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/k3snode"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/member"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/window"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// syncSettings are the flags that decide what sync does, and so what status says.
type syncSettings struct {
	flags *pflag.FlagSet

	interval, pause, grace time.Duration
	renewBetween           string
	window                 string
	restarter              service.Restarter
}

func (s *syncSettings) addFlags(cmd *cobra.Command) {
	s.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	addDuration(s.flags, &s.interval, "interval", fetch.DefaultInterval, "the time between two readings of the store")
	s.flags.StringVar(&s.renewBetween, "renew-between", "50,80", "renew each certificate between these `percentages` of its life")
	s.flags.StringVar(&s.window, "maintenance-window", "", "restart only in this `window`, such as \"Sat,Sun 02:00-05:00 UTC\"")
	addDuration(s.flags, &s.grace, "grace", 24*time.Hour, "how long old trust stays after every node has moved")
	addDuration(s.flags, &s.pause, "pause", 30*time.Second, "the time between two servers' restarts")
	addDuration(s.flags, &s.restarter.Timeout, "restart-timeout", 10*time.Minute, "how long a restart may take")
	addRestartFlags(s.flags, &s.restarter)
	cmd.Flags().AddFlagSet(s.flags)
}

// given returns the settings that are not defaults.
func (s *syncSettings) given() map[string]string {
	given := map[string]string{}
	s.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given[flag.Name] = flag.Value.String()
		}
	})
	return given
}

// inherit takes what was not given from the node's `sync --watch`.
func (s *syncSettings) inherit(recorded map[string]string) error {
	for name, value := range recorded {
		if flag := s.flags.Lookup(name); flag != nil && !flag.Changed {
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("--%s in %s: %w", name, journal.Path, err)
			}
		}
	}
	return nil
}

func (s *syncSettings) parse() (renewal pki.RenewalWindow, open window.Window, err error) {
	if s.interval <= 0 || s.restarter.Timeout <= 0 {
		return renewal, open, usagef("--interval and --restart-timeout must be above zero")
	}
	var rest string
	text := strings.NewReplacer("%", "", ",", " ", "-", " ").Replace(s.renewBetween)
	if n, _ := fmt.Sscan(text, &renewal.From, &renewal.To, &rest); n != 2 {
		return renewal, open, usagef("--renew-between takes two percentages, such as 50,80")
	}
	if err := renewal.Validate(); err != nil {
		return renewal, open, usagef("--renew-between: %w", err)
	}
	if open, err = window.Parse(s.window); err != nil {
		err = usagef("--maintenance-window: %w", err)
	}
	return renewal, open, err
}

// mainNode returns the node that install recorded, or else the one that is found on disk.
func (a *app) mainNode(cmd *cobra.Command, s *syncSettings, inherit, readOnly bool) (loop.Node, error) {
	j, err := journal.Load(a.host)
	if err == nil && inherit {
		err = s.inherit(j.Flags)
	}
	if err != nil {
		return nil, err
	}
	renewal, open, err := s.parse()
	if err != nil {
		return nil, err
	}
	p, err := a.profile()
	if err != nil {
		return nil, err
	}
	if err := a.checkDataDir(); err != nil {
		return nil, err
	}
	found := profile.Found{Distribution: p.Distribution, DataDir: p.DataDir}
	if p.Distribution == "" {
		if found, err = profile.Detect(a.host, "", p.DataDir); err != nil {
			return nil, err
		}
		if p.Distribution = found.Distribution; p.DataDir != "" {
			p.DataDir = found.DataDir
		}
	}
	hostname, _ := os.Hostname() // only the last resort for a name
	s.restarter.Host = a.host
	m := &member.Member{Host: a.host, Restarter: s.restarter, Renewal: renewal, Window: open, Pause: s.pause, Grace: s.grace, Now: time.Now}
	m.Advisory = cmd.Name() == "status"
	switch {
	case k3s.Runs(p.Distribution):
		machine, err := k3snode.Open(a.host, p, hostname)
		if err != nil {
			return nil, err
		}
		p.Role = machine.Role()
		m.Open = func() (member.Machine, error) { return k3snode.Open(a.host, p, hostname) }
		m.Source, err = a.poller(cmd, p, s.interval, readOnly)
		return m, err
	case p.Distribution == identity.Etcd:
		return a.etcdNode(cmd, s, p, readOnly)
	case p.Distribution == identity.K0s:
		if p.Role == "" {
			if p.Role = identity.RoleAgent; (k0s.Layout{DataDir: found.DataDir}).IsController(a.host.Disk) {
				p.Role = identity.RoleServer
			}
		}
		setup, err := k0s.ReadSetup(a.host.Disk, p.Role, found.DataDir)
		if err != nil {
			return nil, err
		}
		m.Open = func() (member.Machine, error) { return k0snode.Open(a.host, setup.DataDir, hostname) }
		m.Source, err = a.poller(cmd, p, s.interval, readOnly)
		return m, err
	}
	return nil, fmt.Errorf("sync and status do not look after %s", p.Distribution)
}

// checkDataDir fails for a --data-dir that is absent, unless install was given
// the same: an agent's is made only at its first start.
func (a *app) checkDataDir() error {
	if _, err := a.host.Stat(a.dataDir); a.dataDir == "" || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	recorded, err := profile.LoadFor(a.host, a.role, a.source.Cluster)
	if err != nil || recorded.DataDir == a.dataDir {
		return err
	}
	return fmt.Errorf("the data directory %s does not exist; correct --data-dir, or leave it out", a.host.Path(a.dataDir))
}

// poller returns nil for a node that has no store.
func (a *app) poller(cmd *cobra.Command, p profile.Profile, interval time.Duration, readOnly bool) (*fetch.Poller, error) {
	if p.Cluster == "" {
		return nil, nil
	}
	l, err := a.ledger(cmd.Context(), p.Source)
	if err != nil {
		return nil, err
	}
	poller := &fetch.Poller{Fetcher: fetch.Fetcher{Ledger: l, Seen: p.Seen, Log: a.log}, Kinds: p.Role.Reads(p.Etcd.Certificates...), Interval: interval}
	if !readOnly {
		poller.Saw = func(seen map[identity.Kind]identity.Mark) error {
			recorded, err := profile.LoadFor(a.host, p.Role, p.Cluster)
			if err != nil || recorded.Cluster != p.Cluster {
				return err
			}
			recorded.Seen = seen
			file, err := recorded.File()
			if err != nil {
				return err
			}
			return a.host.Update(file)
		}
	}
	return poller, nil
}

func addRestartFlags(flags *pflag.FlagSet, r *service.Restarter) {
	flags.StringVar(&r.Command, "restart-command", "", "a shell `command` that restarts the service")
	flags.StringVar(&r.Name, "service", "", "the service's `name`, if it is not the distribution's usual one")
	flags.Var(choice[service.Manager]{&r.Manager, []service.Manager{service.Systemd, service.OpenRC}},
		"service-manager", "systemd or openrc (default: the one that runs)")
}
