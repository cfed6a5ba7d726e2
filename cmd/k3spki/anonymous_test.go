package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// With anonymous-auth=true on the API server, a wrong password gets 403, as does a
// right one on a route of the other role.
func TestAWrongPasswordIsNoticedWhereAnonymousRequestsAreAllowed(t *testing.T) {
	for _, datastore := range []string{"embedded etcd", "SQLite"} {
		t.Run(datastore, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.puppet("")
			p.anonymous = true
			if datastore == "SQLite" {
				p.datastore = nil
			}
			s.rotate(identity.KindServerToken)
			s.rotate(identity.KindAgentToken)

			// The store's newest passwords are tried first, and the cluster has the old ones.
			for _, role := range []string{"server", "agent"} {
				root := t.TempDir()
				s.want(0, "install --timeout 5s --role "+role+" --join "+p.URL+" --root "+root)
				user := map[string]string{"server": "server", "agent": "node"}[role]
				if !strings.HasSuffix(read(root, tokenFile), ":"+p.passwords[user]+"\n") {
					t.Errorf("a new %s got another password than the cluster's", role)
				}
			}

			// The server has restarted with the new token, and its disk is tried first.
			p.passwords["server"] = s.token(identity.KindServerToken).Current().Reveal()
			status := strings.Join(strings.Fields(s.want(exitUnfinished, "status --root "+p.root)), " ")
			if !regexp.MustCompile(`server-token 2 \S+ 1 2 `).MatchString(status) {
				t.Errorf("the served token should be generation 2: %s", status)
			}
		})
	}
}
