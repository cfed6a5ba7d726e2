package kube

import (
	"errors"
	"testing"
)

func FuzzKeyIDOf(f *testing.F) {
	f.Add("eyJraWQiOiJhIn0.claims.signature")
	f.Add("e30.claims.signature")
	f.Add("not a token")
	f.Fuzz(func(t *testing.T, token string) {
		id, err := keyIDOf(token)
		if (id == "") != errors.Is(err, errNoKeyID) {
			t.Errorf("got %q and %v, want an id or the one error that quotes nothing", id, err)
		}
	})
}
