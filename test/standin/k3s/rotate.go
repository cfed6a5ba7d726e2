package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/config"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/listener"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
)

// A call is what the commands that call a supervisor share. They read no
// configuration file.
type call struct {
	*pflag.FlagSet
	program      config.Program
	url, dataDir *string
}

func newCall(p config.Program) call {
	f := pflag.NewFlagSet(p.Name, pflag.ContinueOnError)
	url := f.StringP("server", "s", cmp.Or(p.Env("URL"), "https://"+rig.Loopback(p.DefaultSupervisorPort())), "")
	return call{f, p, url, f.StringP("data-dir", "d", "", "")}
}

// put signs in with text, or else with the server's token file.
func (c call) put(ctx context.Context, text, route string, body any) error {
	if text == "" {
		saved, err := os.ReadFile(filepath.Join(c.program.DataDir(*c.dataDir), "server", "token"))
		if err != nil {
			return err
		}
		text = strings.TrimSpace(string(saved))
	}
	t, err := token.Parse(text)
	if err != nil {
		return err
	}
	supervisor, err := t.Connect(ctx, *c.url, "server")
	if err != nil {
		return err
	}
	return supervisor.Do(ctx, http.MethodPut, c.program.Route(route), body, nil)
}

func rotateCA(ctx context.Context, p config.Program, args []string) error {
	c := newCall(p)
	path, force := c.String("path", "", ""), c.Bool("force", false, "")
	if err := c.Parse(args); err != nil {
		return err
	}
	if *path == "" {
		return errors.New(`required flag "path" not set`)
	}
	staged, err := bootstrap.Read(p.Root.Path(*path))
	if err != nil {
		return err
	}
	for key, name := range bootstrap.Paths {
		if _, ok := staged[key]; !ok && bootstrap.Rotatable(key) {
			log.Printf("failed to read %s", filepath.Join(*path, name))
		}
	}
	if err := c.put(ctx, "", fmt.Sprintf("cert/cacerts?force=%t", *force), staged); err != nil {
		return fmt.Errorf("see server log for details: %w", err)
	}
	_, err = fmt.Println("certificates saved to datastore")
	return err
}

func rotateToken(ctx context.Context, p config.Program, args []string) error {
	c := newCall(p)
	old, next := c.StringP("token", "t", p.Env("TOKEN"), ""), c.String("new-token", "", "")
	if err := c.Parse(args); err != nil {
		return err
	}
	*c.dataDir = "" // k3s takes the flag, but looks for the token without it
	if err := c.put(ctx, *old, "token", kube.Object{"newToken": *next}); err != nil {
		return err
	}
	_, err := fmt.Printf("Token rotated, restart %s nodes with new token\n", p.Name)
	return err
}

// services maps the names that "certificate rotate" takes to their leaves.
func services(program string) map[string][]string {
	return map[string][]string{
		"admin":                 {"server/tls/client-admin"},
		"api-server":            {"server/tls/client-kube-apiserver", "server/tls/serving-kube-apiserver"},
		"auth-proxy":            {"server/tls/client-auth-proxy"},
		"cloud-controller":      {"server/tls/client-" + program + "-cloud-controller"},
		"controller-manager":    {"server/tls/client-controller", "server/tls/kube-controller-manager/kube-controller-manager"},
		"etcd":                  {"server/tls/etcd/client", "server/tls/etcd/server-client", "server/tls/etcd/peer-server-client"},
		"scheduler":             {"server/tls/client-scheduler", "server/tls/kube-scheduler/kube-scheduler"},
		"supervisor":            {"server/tls/client-supervisor"},
		program + "-server":     nil,
		program + "-controller": {"agent/client-" + program + "-controller"},
		"kubelet":               {"agent/client-kubelet", "agent/serving-kubelet"},
		"kube-proxy":            {"agent/client-kube-proxy"},
	}
}

// rotateLeaves deletes leaves, after a backup that holds the CA keys too, and
// leaves it to the next start to issue new ones.
func rotateLeaves(p config.Program, args []string) error {
	f := pflag.NewFlagSet(p.Name, pflag.ContinueOnError)
	flag, chosen := f.StringP("data-dir", "d", "", ""), f.StringSliceP("service", "s", nil, "")
	if err := f.Parse(args); err != nil {
		return err
	}
	data, all := p.DataDir(*flag), services(p.Name)
	tlsDir, backup := filepath.Join(data, "server", "tls"), fmt.Sprintf("tls-%d", time.Now().Unix())
	isServer := kube.Exists(filepath.Join(data, "server"))
	if len(*chosen) == 0 {
		*chosen = slices.Collect(maps.Keys(all))
	}
	if i := slices.IndexFunc(*chosen, func(name string) bool { _, ok := all[name]; return !ok }); i >= 0 {
		return fmt.Errorf("service %s is not recognized", (*chosen)[i])
	}
	var errs []error
	if isServer {
		backup = filepath.Join(data, "server", backup)
		if err := errors.Join(os.RemoveAll(backup), os.CopyFS(backup, os.DirFS(tlsDir))); err != nil {
			return err
		}
		if slices.Contains(*chosen, p.Name+"-server") {
			errs = append(errs, kube.WriteFile(filepath.Join(tlsDir, listener.TriggerFile), nil, 0o600))
		}
	} else {
		backup = filepath.Join(data, "agent", backup)
	}
	for _, service := range *chosen {
		for _, base := range all[service] {
			path := filepath.Join(data, base)
			if pair, err := kube.ReadPair(path); err == nil && strings.HasPrefix(base, "agent/") {
				errs = append(errs, pair.Write(filepath.Join(backup, filepath.Base(base))))
			}
			errs = append(errs, os.RemoveAll(path+".crt"), os.RemoveAll(path+".key"))
		}
	}
	log.Printf("Backed up certificates to %s; restart %s to issue new ones", backup, p.Name)
	return errors.Join(errs...)
}
