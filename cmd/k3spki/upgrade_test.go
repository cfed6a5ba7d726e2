package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const (
	profileFile = "var/lib/k3spki/node.json"
	journalFile = "var/lib/k3spki/sync.json"
	askUpgrade  = "upgrade k3spki on this node"
)

// edited returns a JSON object with more fields, or other values.
func edited(object, fields string) string {
	merged := map[string]any{}
	pkitest.Must(0, json.Unmarshal([]byte(object), &merged))
	pkitest.Must(0, json.Unmarshal([]byte(fields), &merged))
	return string(pkitest.Must(json.Marshal(merged)))
}

func (p *puppet) setLease(name, holder string, annotations map[string]string) {
	p.leases[name] = pkitest.Must(json.Marshal(map[string]any{
		"metadata": map[string]any{"name": name, "resourceVersion": "1", "annotations": annotations},
		"spec":     map[string]any{"holderIdentity": holder, "renewTime": "2100-01-01T00:00:00.000000Z"},
	}))
}

func (p *puppet) annotations(lease string) map[string]string {
	var parsed struct {
		Metadata struct{ Annotations map[string]string }
	}
	pkitest.Must(0, json.Unmarshal(p.leases[lease], &parsed))
	return parsed.Metadata.Annotations
}

func TestWhatNodesShareKeepsUnknownFieldsAndNamesItsWriter(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.sync(0, restartFails)
	for _, name := range []string{profileFile, journalFile} {
		write(t, p.root, map[string]string{name: edited(read(p.root, name), `{"later": "kept"}`)})
	}
	p.setLease("k3spki", "", map[string]string{"k3spki/record": `{"later": "kept"}`, "k3spki/later": "kept"})
	p.setLease("k3spki-server-puppet", "puppet", map[string]string{"k3spki/report": `{"later": "kept"}`})

	s.rotate(identity.KindCA)
	s.want(0, "install --root "+p.root, "node.json")
	p.sync(exitFailure, restartFails, "restarting k3s failed")
	for name, text := range map[string]string{
		profileFile: read(p.root, profileFile),
		journalFile: read(p.root, journalFile),
		"record":    p.annotations("k3spki")["k3spki/record"],
		"report":    p.annotations("k3spki-server-puppet")["k3spki/report"],
	} {
		var got struct {
			Later  string
			Format int
			Writer struct{ Rounds []string }
		}
		pkitest.Must(0, json.Unmarshal([]byte(text), &got))
		if fmt.Sprint(got) != "{kept 1 {[server-token agent-token material]}}" {
			t.Errorf("%s is %s", name, text)
		}
	}
	if p.annotations("k3spki")["k3spki/later"] != "kept" {
		t.Error("the Lease lost an annotation")
	}
}

func TestANewerLeaseMakesSyncWait(t *testing.T) {
	for name, change := range map[string]func(*puppet){
		"the record's format": func(p *puppet) {
			p.setLease("k3spki", "", map[string]string{"k3spki/record": `{"format": 2, "round": ["another", "shape"]}`})
		},
		"an unknown round": func(p *puppet) {
			record := edited(p.annotations("k3spki")["k3spki/record"], `{"round": {"id": "x", "kind": "secrets-encryption", "phase": "submitting"}}`)
			p.setLease("k3spki", "", map[string]string{"k3spki/record": record})
		},
		"a peer's report": func(p *puppet) {
			p.setLease("k3spki-server-b", "b", map[string]string{"k3spki/report": `{"format": 2}`, "k3spki/api": p.URL})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.puppet("")
			p.sync(0, restartFails)
			change(p)
			before := string(p.leases["k3spki"])
			s.rotate(identity.KindCA)
			p.sync(exitUnfinished, restartFails, "waiting", askUpgrade)
			p.wantCalls(t, 0, 0)
			if after := string(p.leases["k3spki"]); after != before {
				t.Errorf("the Lease became %s", after)
			}
		})
	}
}

func TestANewerFileMakesSyncWaitAndStopsNoStart(t *testing.T) {
	for name, c := range map[string]struct{ file, fields string }{
		"the profile":            {profileFile, `{"format": 2}`},
		"a profile of new shape": {profileFile, `{"format": 2, "cluster": {}, "role": {}, "distribution": {}, "seen": 1}`},
		"the journal":            {journalFile, `{"format": 2, "memory": []}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.puppet("")
			p.sync(0, restartFails)
			write(t, p.root, map[string]string{c.file: edited(read(p.root, c.file), c.fields)})
			s.rotate(identity.KindServerToken)
			before := snapshot(t, p.root+"/var/lib/k3spki")
			s.want(exitUnfinished, "sync --retry --root "+p.root, "waiting", c.file, askUpgrade)
			s.want(exitUnfinished, "status --root "+p.root, askUpgrade)
			p.Close()
			s.want(0, "install --role server --root "+p.root, askUpgrade)
			s.env = nil
			s.want(0, "install --root "+p.root, askUpgrade)
			if !maps.Equal(before, snapshot(t, p.root+"/var/lib/k3spki")) {
				t.Error("a file was changed")
			}
		})
	}
}

func TestANewerFileLetsANewNodeStartOnlyWithItsKeys(t *testing.T) {
	s := newSite(t, identity.K3s)
	for _, role := range []string{"server", "agent"} {
		root := s.install(role)
		write(t, root, map[string]string{profileFile: edited(read(root, profileFile), `{"format": 2}`)})
		s.want(0, "install --root "+root, askUpgrade)
	}
	root := t.TempDir()
	write(t, root, map[string]string{profileFile: `{"format": 2}`})
	s.want(exitFailure, "install --role server --root "+root, askUpgrade)
}

func TestEtcdsFilesAreVersionedToo(t *testing.T) {
	s := etcdSite(t)
	root := s.install("etcd")
	if text := read(root, "var/lib/k3spki/etcd.json"); !strings.Contains(text, `"format": 1`) {
		t.Error(text)
	}
	write(t, root, map[string]string{"var/lib/k3spki/etcd-sync.json": `{"format": 2}`})
	s.want(exitUnfinished, "sync --root "+root, "etcd-sync.json", askUpgrade)
	s.want(0, "install --root "+root, askUpgrade)
}
