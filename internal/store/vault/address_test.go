package vault

import (
	"strings"
	"testing"
)

func TestBadMounts(t *testing.T) {
	for _, argument := range []string{"", "/", "/kv", "kv//a", "kv/../sys", "kv/*", "kv/+", `k"v`, "k v", "kv#a", "?aws_role=a"} {
		if _, err := ParseAddress(argument); err == nil || !strings.Contains(err.Error(), "a mount is a path") {
			t.Errorf("%q gave %v", argument, err)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	for _, seed := range []string{"kv", "team/kv/", "kv?", "kv?address=https://v:1&token_file=/a?b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, argument string) {
		address, err := ParseAddress(argument)
		if err != nil {
			return
		}
		again, err := ParseAddress(address.Argument())
		if err != nil || again != address {
			t.Errorf("%+v came back as %+v, %v", address, again, err)
		}
	})
}
