package versioned

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

type inner struct {
	ID string `json:"id"`
}

type document struct {
	Name   string            `json:"name,omitempty"`
	Wait   time.Duration     `json:"wait,omitempty"`
	Round  *inner            `json:"round,omitempty"`
	Spares map[string]string `json:"spares,omitempty"`
}

const header = `"format": 1, "writer": {"format": 1, "rounds": ["server-token", "agent-token", "material"]}`

func TestEncodeKeepsWhatItDoesNotKnow(t *testing.T) {
	for name, c := range map[string]struct {
		previous string
		value    document
		want     string
	}{
		"a first write":         {``, document{Name: "a"}, `"name": "a"`},
		"over damage":           {`{"name": "b", "later": 1`, document{Name: "a"}, `"name": "a"`},
		"over null":             {`null`, document{Name: "a"}, `"name": "a"`},
		"an unknown field":      {"\ufeff" + `{"name": "b", "later": [1, {"x": 2}]}`, document{Name: "a"}, `"name": "a", "later": [1, {"x": 2}]`},
		"a nested one":          {`{"round": {"id": "1", "wave": 2}}`, document{Round: &inner{"1"}}, `"round": {"id": "1", "wave": 2}`},
		"goes with its parent":  {`{"name": "a", "round": {"id": "1", "wave": 2}}`, document{Name: "a"}, `"name": "a"`},
		"a cleared field goes":  {`{"name": "b", "later": 1}`, document{}, `"later": 1`},
		"so does a map's entry": {`{"spares": {"1": "x", "2": "y"}}`, document{Spares: map[string]string{"2": "y"}}, `"spares": {"2": "y"}`},
		"large numbers":         {`{"later": 9007199254740993}`, document{Wait: 9007199254740995}, `"later": 9007199254740993, "wait": 9007199254740995`},
		"another's support":     {`{"name": "a", "writer": {"format": 7, "waves": true}}`, document{Name: "a"}, `"name": "a"`},
	} {
		data, err := Encode(c.value, c.previous)
		got, _ := parseObject(data)
		want, _ := parseObject([]byte("{" + header + "," + c.want + "}"))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s, want %s (%v)", name, data, c.want, err)
		}
	}
}

func TestANewerFormatIsReadInPartAndNeverReplaced(t *testing.T) {
	const newer = `{"format": 2, "name": "a", "round": "has another type now"}`
	var read document
	if err := Decode(newer, &read); !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), "(2, not 1)") || read.Name != "a" {
		t.Errorf("read %+v: %v", read, err)
	}
	if data, err := Encode(document{}, newer); !errors.Is(err, ErrNewer) {
		t.Errorf("wrote %s: %v", data, err)
	}
}

// Whatever a file held, what is written over it reads back as the value, and a second write changes nothing.
func FuzzEncode(f *testing.F) {
	for _, seed := range []string{``, `{}`, `{"name": "b", "x": {"y": 1}}`, `{"round": {"id": "2", "z": null}}`, `{"NAME": "b"}`, `{"Round": {"ID": "3"}}`, `{"format": 2}`, `[1]`} {
		f.Add(seed, "a")
		f.Add(seed, "")
	}
	f.Fuzz(func(t *testing.T, previous, name string) {
		value := document{Name: strings.ToValidUTF8(name, "")}
		first, err := Encode(value, previous)
		if errors.Is(err, ErrNewer) {
			return
		}
		var read document
		if err := errors.Join(err, json.Unmarshal(first, &read)); err != nil || read.Name != value.Name || read.Round != nil {
			t.Fatalf("%s reads as %+v: %v", first, read, err)
		}
		if second, err := Encode(value, string(first)); err != nil || string(second) != string(first) {
			t.Fatalf("%s became %s: %v", first, second, err)
		}
	})
}
