package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/listener"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
)

// change runs a PUT that changes the bootstrap record. The caller learns only
// a number when it fails; the reason goes to the log.
func (s *server) change(w http.ResponseWriter, r *http.Request, kind string, success int, do func(context.Context) error) {
	if r.Method != http.MethodPut {
		sendError(w, http.StatusMethodNotAllowed, "method not allowed")
		return
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	if err := do(context.WithoutCancel(r.Context())); err != nil {
		message := fmt.Sprintf("%s error ID %05d", kind, rand.IntN(100000))
		log.Printf("%s: %v", message, err)
		sendError(w, http.StatusInternalServerError, message)
		return
	}
	w.WriteHeader(success)
}

func (s *server) serveRotateCA(w http.ResponseWriter, r *http.Request) {
	s.change(w, r, "certificate", http.StatusNoContent, func(ctx context.Context) error {
		var upload bootstrap.Data
		if err := json.NewDecoder(r.Body).Decode(&upload); err != nil {
			return err
		}
		force, _ := strconv.ParseBool(r.URL.Query().Get("force"))
		return s.rotateCA(ctx, upload, force)
	})
}

// rotateCA changes the datastore alone. The live files wait for a restart.
func (s *server) rotateCA(ctx context.Context, upload bootstrap.Data, force bool) error {
	for key := range bootstrap.Paths {
		if bootstrap.Rotatable(key) && len(upload[key].Content) == 0 && !s.TakesPartialUpload() {
			return fmt.Errorf("%s: no such file or directory", key)
		}
	}
	disk, err := bootstrap.Read(s.ServerPath(""))
	if err != nil {
		return err
	}
	next, err := bootstrap.Rotate(disk, upload)
	if err != nil && !force {
		return err
	} else if err != nil {
		log.Printf("Save of CA certificates and keys forced, ignoring validation errors: %v", err)
	}
	if s.CorruptsCredentials() {
		next["PasswdFile"], next["IPSECKey"] = bootstrap.File{}, bootstrap.File{}
	}
	if err := s.record().Save(ctx, next, true); err != nil || !s.HasAutumnFixes() {
		return err
	}
	return kube.WriteFile(s.ServerPath("tls/"+listener.TriggerFile), nil, 0o600)
}

func (s *server) serveRotateToken(w http.ResponseWriter, r *http.Request) {
	var request struct{ NewToken *string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil && r.Method == http.MethodPut {
		sendError(w, http.StatusBadRequest, err.Error())
		return
	}
	s.change(w, r, "token", http.StatusOK, func(ctx context.Context) error {
		if request.NewToken == nil {
			panic(http.ErrAbortHandler) // k3s dereferences it
		}
		return s.rotateToken(ctx, cmp.Or(*request.NewToken, token.Random(16)))
	})
}

// rotateToken takes k3s's steps in k3s's order, and undoes none on failure.
// The passwords that this process accepts do not change.
func (s *server) rotateToken(ctx context.Context, text string) error {
	password, malformed := token.Normalize(text)
	if malformed != nil && s.HasAutumnFixes() {
		return malformed
	}
	accounts, err := token.ReadPasswd(s.passwdPath())
	if err != nil {
		return err
	}
	old := accounts["server"].Password
	accounts.Set("server", s.Name+":server", text)
	if accounts["node"].Password == old && s.AgentToken == "" {
		accounts.Set("node", s.Name+":agent", text)
	}
	if err := accounts.Write(s.passwdPath()); err != nil {
		return err
	}
	if err := cmp.Or(s.writeToken("token", "server", text), malformed); err != nil {
		return err
	}
	if err := (bootstrap.Record{KV: s.kv, Password: old}).Move(ctx, password); err != nil {
		return err
	}
	s.password = password
	return s.save(ctx, true)
}
