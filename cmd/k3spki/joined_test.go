package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// damages are the ways in which a file goes bad.
var damages = map[string]func(name string){
	"cut short": func(name string) {
		pkitest.Must(0, os.Truncate(name, pkitest.Must(os.Stat(name)).Size()-9))
	},
	"empty":     func(name string) { pkitest.Must(0, os.Truncate(name, 0)) },
	"zeroes":    func(name string) { pkitest.Must(0, os.WriteFile(name, make([]byte, 90), 0o600)) },
	"not ours":  func(name string) { pkitest.Must(0, os.WriteFile(name, []byte("[: {\n"), 0o600)) },
	"too large": func(name string) { pkitest.Must(0, os.Truncate(name, 2<<20)) },
	"missing":   func(name string) { pkitest.Must(0, os.Remove(name)) },
	"a directory": func(name string) {
		pkitest.Must(0, os.Remove(name))
		pkitest.Must(0, os.Mkdir(name, 0o700))
	},
}

// joinedNode installs a node, and leaves what its first start would.
func (s *site) joinedNode(role, flags string) string {
	root := s.t.TempDir()
	s.want(0, "install --role "+role+" --root "+root+" "+flags)
	files := map[string]string{journalFile: "{\n  \"memory\": {\"enrolled\": true}\n}\n"}
	dataDir := "var/lib/rancher/k3s/"
	if _, moved, found := strings.Cut(flags, "--data-dir /"); found {
		dataDir = moved + "/"
	}
	switch trust := s.trust(); {
	case trust.Distribution == identity.Etcd:
		files = map[string]string{"var/lib/k3spki/etcd-sync.json": files[journalFile]}
	case trust.Distribution == identity.K0s && role == "server":
		files["var/lib/k0s/etcd/member/snap/db"] = ""
	case trust.Distribution == identity.K0s:
		files["var/lib/k0s/kubelet.conf"] = read(root, "var/lib/k0s/kubelet-bootstrap.conf")
	case role == "server":
		files[dataDir+"server/db/etcd/member/wal/0"] = ""
		files[dataDir+"server/cred/passwd"] = fmt.Sprintf("%s,server,server,k3s:server\n%s,node,node,k3s:agent\n",
			s.token(identity.KindServerToken).Current().Reveal(), s.token(identity.KindAgentToken).Current().Reveal())
	default:
		files[dataDir+"agent/client-kubelet.crt"] = ""
		files[dataDir+"agent/server-ca.crt"] = trust.Bundle()
	}
	write(s.t, root, files)
	return root
}

// noFlags runs commands as the packaged drop-in does.
func (s *site) noFlags() *site { return &site{t: s.t} }

func TestNoDamageToItsOwnFilesKeepsAJoinedNodeFromStarting(t *testing.T) {
	etcdFiles := []string{"var/lib/k3spki/etcd.json", "var/lib/k3spki/etcd-sync.json"}
	for _, c := range []struct {
		site        *site
		role, flags string
		files       []string
	}{
		{newSite(t, identity.K3s), "server", "", []string{profileFile, journalFile, tokenFile, agentFile, dropIn}},
		{newSite(t, identity.K3s), "server", "--data-dir /srv/k3s", []string{profileFile, dropIn}},
		{newSite(t, identity.K3s), "agent", "", []string{profileFile, journalFile, tokenFile, dropIn}},
		{newSite(t, identity.K0s), "server", "", []string{profileFile, journalFile, "var/lib/k0s/manifests/k3spki/worker-token.yaml"}},
		{newSite(t, identity.K0s), "agent", fmt.Sprint("--join https://127.0.0.1:", closedPort()), []string{profileFile, "etc/k0s/k3spki/token"}},
		{etcdSite(t), "etcd", "", etcdFiles},
		{etcdSite(t), "etcd-client", "--certificate app", etcdFiles},
	} {
		for _, file := range c.files {
			for how, damage := range damages {
				t.Run(fmt.Sprint(c.role, " ", filepath.Base(file), " ", how), func(t *testing.T) {
					s := *c.site
					s.t = t
					root := s.joinedNode(c.role, c.flags)
					before := read(root, file)
					damage(filepath.Join(root, file))
					s.noFlags().want(0, "install --root "+root)
					isProfile := file == profileFile || file == etcdFiles[0]
					if isProfile && how != "missing" {
						s.noFlags().want(exitFailure, "status --root "+root, filepath.Base(file))
					}
					// Only a damaged profile needs the flags to be repaired.
					if isProfile {
						s.want(0, "install --root "+root+" --role "+c.role+" "+c.flags)
					}
					isRepairedAlike := !strings.Contains(file, "sync.json") && !strings.Contains(file, "k0s/k3spki/token") && file != etcdFiles[0]
					if isRepairedAlike && read(root, file) != before {
						t.Errorf("%s was not repaired", file)
					}
					s.noFlags().want(0, "install --root "+root, "nothing to change")
				})
			}
		}
	}
}

func TestAMistakeInItsSettingsKeepsOnlyANewNodeFromStarting(t *testing.T) {
	s := newSite(t, identity.K3s)
	joined, neverStarted := s.joinedNode("server", ""), s.install("server")
	for _, mistake := range []string{"--timeout 5", "--log-format JSON", "--store s3", "--cluster typo", "--unknown", "--elect-founder"} {
		s.env[gate.Variable] = "true"
		s.want(0, "install --root "+joined+" "+mistake, "starts with what it has")
		s.want(exitUsage, "install --root "+neverStarted+" "+mistake)
		// No service waits for a person's command.
		s.env[gate.Variable] = ""
		s.want(exitUsage, "install --root "+joined+" "+mistake)
	}
}

func TestAWorkerThatHasNotJoinedIsNotSettledOnAnOldCA(t *testing.T) {
	s := newSite(t, identity.K0s)
	root := t.TempDir()
	install := fmt.Sprint("install --role agent --root ", root, " --join https://127.0.0.1:", closedPort())
	s.want(0, install)
	request := identity.NewCARequest("prod", identity.K0s)
	request.Generation = 2
	s.apply(request)
	s.want(exitFailure, "status --root "+root, "has not joined", "k3spki install")
	s.want(0, install)
	s.want(0, "status --root "+root)
}

func TestALostProfileDoesNotTakeTheDropInsSettingsWithIt(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.joinedNode("server", "--data-dir /srv/k3s")
	s.want(0, "install --join https://127.0.0.1:1 --root "+root)
	before := read(root, dropIn)
	damages["empty"](filepath.Join(root, profileFile))
	s.want(0, "install --role server --root "+root, "node.json is damaged")
	if after := read(root, dropIn); after != before || !strings.Contains(after, "/srv/k3s") || !strings.Contains(after, "127.0.0.1:1") {
		t.Errorf("the drop-in became:\n%s", after)
	}
}

func TestADamagedTokenGetsThePasswordThatTheClusterRuns(t *testing.T) {
	for _, c := range []struct {
		role, file string
		storeAway  bool
	}{{"server", tokenFile, false}, {"server", tokenFile, true}, {"server", agentFile, false}, {"server", agentFile, true}, {"agent", tokenFile, false}} {
		s := newSite(t, identity.K3s)
		root := s.joinedNode(c.role, "")
		running := read(root, c.file)
		s.applyAll(identity.K3s, 2)
		damages["empty"](filepath.Join(root, c.file))
		s.want(exitFailure, "status --root "+root, c.file+" is damaged")
		if c.storeAway {
			write(t, "/", map[string]string{s.secret("ca"): "damaged"})
		}
		s.want(0, "install --root "+root, "a token file is damaged")
		if read(root, c.file) != running {
			t.Errorf("%+v: the token is not the one that the cluster runs", c)
		}
	}
}

func TestAnAgentAsksTheServersForItsDamagedToken(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.joinedNode("agent", "")
	s.rotate(identity.KindAgentToken)
	p := s.puppet("")
	s.apply(identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 3})
	write(t, root, map[string]string{tokenFile: "", "etc/rancher/k3s/config.yaml": "server: " + p.URL})
	s.want(0, "install --root "+root)
	if !strings.HasSuffix(read(root, tokenFile), ":"+p.passwords["node"]+"\n") {
		t.Error("the token is not the one that the servers take")
	}
}

func TestAWholeTokenFromARotationByHandIsKept(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.joinedNode("server", "")
	byHand := "K10" + s.trust().CAHash + "::server:rotated-by-hand\n"
	write(t, root, map[string]string{tokenFile: byHand})
	if s.want(0, "install --root "+root); read(root, tokenFile) != byHand {
		t.Error("it was replaced")
	}
}

func TestARestoredStoreKeepsNoJoinedServerFromStarting(t *testing.T) {
	for _, d := range []identity.Distribution{identity.K3s, identity.K0s} {
		s := newSite(t, d)
		backup := t.TempDir()
		pkitest.Must(0, os.CopyFS(backup, os.DirFS(s.dir)))
		rotate := func() {
			request := identity.NewCARequest("prod", d)
			request.Generation, request.RootGeneration, request.AllowOutage = 2, 2, true
			s.apply(request)
		}
		rotate()
		root := s.joinedNode("server", "")
		pkitest.Must(0, os.RemoveAll(s.dir))
		pkitest.Must(0, os.CopyFS(s.dir, os.DirFS(backup)))
		rotate()
		before := snapshot(t, root)
		s.noFlags().want(0, "install --root "+root, "never had", "starts with what it has")
		if !maps.Equal(before, withoutTrigger(snapshot(t, root))) {
			t.Errorf("%s: a file was changed", d)
		}
		s.noFlags().want(exitFailure, "status --root "+root)
	}
}

func TestNewNodesAndOtherClustersServersAreStillHeldBack(t *testing.T) {
	s := newSite(t, identity.K3s)
	neverStarted := s.install("server")
	damages["cut short"](filepath.Join(neverStarted, profileFile))
	s.want(exitFailure, "install --role server --root "+neverStarted, "is damaged")

	other := newSite(t, identity.K3s)
	for _, damage := range []string{"cut short", "missing"} {
		root := other.joinedNode("server", "")
		damages[damage](filepath.Join(root, profileFile))
		s.want(exitFailure, "install --role server --root "+root, "never had")
	}
	swapped := s.joinedNode("server", "")
	write(t, swapped, map[string]string{serverDir + "tls/server-ca.crt": other.trust().Bundle()})
	s.want(exitFailure, "install --root "+swapped, "never had")

	server := s.joinedNode("server", "")
	damages["empty"](filepath.Join(server, profileFile))
	s.want(exitFailure, "install --role agent --root "+server, "installed as a server")
}
