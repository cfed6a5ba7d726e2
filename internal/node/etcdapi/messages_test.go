package etcdapi

import (
	"slices"
	"testing"
)

// twoMembers has a header, a voter with a peer and a client URL, and a learner that has not started.
const twoMembers = "\x0a\x02\x08\x01" +
	"\x12\x25\x08\x07\x12\x01a\x1a\x0ehttps://a:2380\x22\x0ehttps://a:2379" +
	"\x12\x04\x08\x09\x28\x01"

func TestParseMembers(t *testing.T) {
	got, err := parseMembers([]byte(twoMembers))
	if want := []Member{{ID: 7, Name: "a", Address: "a:2379"}, {ID: 9, Learner: true}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	// Either would otherwise pass for a list that this server is no longer in.
	for _, damaged := range []string{"", twoMembers[:len(twoMembers)-1]} {
		if got, err := parseMembers([]byte(damaged)); err == nil {
			t.Errorf("%q gives %+v", damaged, got)
		}
	}
}

func FuzzParseMembers(f *testing.F) {
	f.Add([]byte(twoMembers))
	f.Fuzz(func(t *testing.T, message []byte) {
		if members, err := parseMembers(message); (err == nil) != (len(members) > 0) {
			t.Errorf("got %+v, %v", members, err)
		}
	})
}
