package gate

import (
	"maps"
	"testing"
)

func TestSplitPrincipal(t *testing.T) {
	const key = "AWS_ACCESS_KEY_ID"
	for name, c := range map[string]struct{ env, manager, settings, service, own Variables }{
		"no key":             {env: Variables{"AWS_ENDPOINT_URL": "a"}},
		"the service's":      {env: Variables{key: "s3"}, service: Variables{key: "s3"}, own: Variables{key: ""}},
		"every service's":    {env: Variables{key: "all"}, manager: Variables{key: "all"}},
		"over the manager's": {env: Variables{key: "s3"}, manager: Variables{key: "all"}, service: Variables{key: "s3"}, own: Variables{key: "all"}},
		"k3spki's":           {env: Variables{key: "own"}, settings: Variables{key: "own"}},
		"a stray session": {
			env: Variables{key: "own", "AWS_SESSION_TOKEN": "s3"}, settings: Variables{key: "own"},
			service: Variables{"AWS_SESSION_TOKEN": "s3"}, own: Variables{"AWS_SESSION_TOKEN": ""},
		},
	} {
		service, own := SplitPrincipal(func(name string) string { return c.env[name] }, c.manager, c.settings)
		if !maps.Equal(service, c.service) || !maps.Equal(own, c.own) {
			t.Errorf("%s: got %v and %v, want %v and %v", name, service, own, c.service, c.own)
		}
	}
}
