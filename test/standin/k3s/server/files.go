package server

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
)

func (s *server) tree() kube.Tree {
	names := append([]string{s.NodeName, s.NodeIP, s.BindAddress, cmp.Or(s.AdvertiseAddress, s.NodeIP)}, s.SANs...)
	return kube.Tree{Dir: s.ServerPath("tls"), Program: s.Name, Names: names, Validity: s.Validity, Window: s.Window, Chainless: !s.RotatesCA()}
}

func (s *server) passwdPath() string { return s.ServerPath(bootstrap.Paths["PasswdFile"]) }

// knownPassword returns the configured server password, or else the one in
// the token file. It is empty on a first start without a token.
func (s *server) knownPassword() (string, error) {
	saved, _ := os.ReadFile(s.ServerPath("token"))
	if text := cmp.Or(s.Token, strings.TrimRight(string(saved), "\n")); text != "" {
		return token.Normalize(text)
	}
	return "", nil
}

// prepare generates what is missing and makes passwd agree with the
// configuration. It stores nothing, which is what makes a changed agent token
// stop the start after this one.
func (s *server) prepare() error {
	if err := s.tree().Ensure(); err != nil {
		return err
	}
	var err error
	if s.accounts, err = token.ReadPasswd(s.passwdPath()); err != nil {
		return err
	}
	serverToken := cmp.Or(s.Token, s.accounts["server"].Password, token.Random(16))
	password, err := token.Normalize(serverToken)
	if err != nil {
		return err
	}
	s.password = cmp.Or(s.password, password)
	s.accounts.Set("server", s.Name+":server", serverToken)
	s.accounts.Set("node", s.Name+":agent", cmp.Or(s.AgentToken, password))
	errs := []error{s.accounts.Write(s.passwdPath()), s.ensure("IPSECKey", []byte(token.Random(48)+"\n")), s.ensureEncryption()}
	for name, base := range map[string]string{
		"admin": "client-admin", "supervisor": "client-supervisor", "controller": "client-controller",
		"scheduler": "client-scheduler", "api-server": "client-kube-apiserver",
		"cloud-controller": "client-" + s.Name + "-cloud-controller",
	} {
		errs = append(errs, kube.WriteKubeconfig(s.ServerPath("cred/"+name+".kubeconfig"),
			s.URL(s.innerPort()), s.ServerPath("tls/server-ca.crt"), s.ServerPath("tls/"+base)))
	}
	return errors.Join(errs...)
}

// ensure writes a bootstrap file unless it has content.
func (s *server) ensure(key string, content []byte) error {
	path := s.ServerPath(bootstrap.Paths[key])
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		return nil
	}
	return kube.WriteFile(path, content, 0o600)
}

func (s *server) ensureEncryption() error {
	if !s.Critical.EncryptSecrets {
		return nil
	}
	keys := []kube.Object{{"name": "aescbckey", "secret": []byte(token.Random(16))}}
	content, err := json.Marshal(kube.Object{
		"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1",
		"resources": []kube.Object{{
			"resources": []string{"secrets"},
			"providers": []kube.Object{{"aescbc": kube.Object{"keys": keys}}, {"identity": kube.Object{}}},
		}},
	})
	if err := errors.Join(err, s.ensure("EncryptionConfig", content)); err != nil {
		return err
	}
	if content, err = os.ReadFile(s.ServerPath(bootstrap.Paths["EncryptionConfig"])); err != nil {
		return err
	}
	return s.ensure("EncryptionHash", fmt.Appendf(nil, "start-%x", sha256.Sum256(content)))
}

// publish writes the token files and the administrator's kubeconfig.
func (s *server) publish() error {
	link := func(name string) error {
		_ = os.Remove(s.ServerPath(name))
		return os.Symlink(s.ServerPath("token"), s.ServerPath(name))
	}
	errs := []error{s.writeToken("token", "server", s.accounts["server"].Password), link("node-token")}
	if s.AgentToken == "" {
		errs = append(errs, link("agent-token"))
	} else {
		_ = os.Remove(s.ServerPath("agent-token"))
		errs = append(errs, s.writeToken("agent-token", "node", s.accounts["node"].Password))
	}
	admin, err := kube.ReadKubeconfig(s.ServerPath("cred/admin.kubeconfig"))
	admin.URL = s.URL(s.APIPort)
	return errors.Join(append(errs, err, kube.WriteFile(s.Etc(s.Name+".yaml"), admin.Kubeconfig(), 0o600))...)
}

func (s *server) writeToken(name, user, password string) error {
	serverCA, err := os.ReadFile(s.ServerPath("tls/server-ca.crt"))
	if err != nil {
		return err
	}
	return kube.WriteFile(s.ServerPath(name), []byte(token.Format(serverCA, user, password)+"\n"), 0o600)
}
