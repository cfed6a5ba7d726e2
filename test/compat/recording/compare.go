package recording

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// Compare fails the test unless seen has all that recorded has. Keys may have
// been added, and so may the objects in a list.
func Compare(t testing.TB, what string, recorded, seen Snapshot) {
	t.Helper()
	recorded = withoutEmptyFiles(t, recorded)
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		text, found := seen[name]
		if !found {
			t.Errorf("%s: %s is gone", what, name)
			continue
		}
		lost := losses("", decode(t, name, recorded[name]), decode(t, name, text))
		if len(lost) > 0 {
			t.Errorf("%s: %s differs from the release's:\n%s\nIt is now:\n%s", what, name, strings.Join(lost, "\n"), text)
		}
	}
}

// withoutEmptyFiles leaves out the files that hold no key. The release wrote such
// a sync.json on etcd's hosts, and reads it there as it reads a missing one.
func withoutEmptyFiles(t testing.TB, recorded Snapshot) Snapshot {
	t.Helper()
	var modes map[string]string
	must(t, json.Unmarshal([]byte(recorded[modesPart]), &modes))
	kept := maps.Clone(recorded)
	for name := range modes {
		if strings.TrimSpace(recorded[name]) == "{}" {
			delete(kept, name)
			delete(modes, name)
		}
	}
	text, err := json.Marshal(modes)
	must(t, err)
	kept[modesPart] = string(text)
	return kept
}

func decode(t testing.TB, name, text string) (value any) {
	t.Helper()
	switch path.Ext(name) {
	case ".json":
		must(t, json.Unmarshal([]byte(text), &value))
	case ".yaml":
		must(t, yaml.Unmarshal([]byte(text), &value))
	case ".prom":
		value = decodeMetrics(text)
	default:
		value = strings.TrimSpace(text)
	}
	return value
}

var (
	// sentences are the keys whose values may be reworded.
	sentences = []string{"next", "warnings", "note", "summary", "failure", "problem", "reason", "error"}
	// random are the keys whose values differ from run to run.
	random = []string{"claim", "uid"}

	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)`)
	// A round's id is its kind and the time in milliseconds.
	roundID = regexp.MustCompile(`(token|material)-\d{13}\b`)
)

// losses lists what was lost or changed on the way from recorded to seen.
func losses(at string, recorded, seen any) []string {
	if reflect.TypeOf(recorded) != reflect.TypeOf(seen) {
		return changed(at, recorded, seen)
	}
	key := path.Base(at)
	if slices.Contains(sentences, key) || slices.Contains(random, key) {
		return nil
	}
	switch want := recorded.(type) {
	case map[string]any:
		var lost []string
		for _, key := range slices.Sorted(maps.Keys(want)) {
			lost = append(lost, losses(at+"/"+key, want[key], seen.(map[string]any)[key])...)
		}
		return lost
	case []any:
		return lossesOfList(at, want, seen.([]any))
	case string:
		return lossesOfText(at, want, seen.(string))
	}
	if recorded != seen {
		return changed(at, recorded, seen)
	}
	return nil
}

func changed(at string, recorded, seen any) []string {
	return []string{fmt.Sprintf("%s was %v, and is %v", at, recorded, seen)}
}

func lossesOfList(at string, recorded, seen []any) []string {
	var lost []string
	for i, want := range recorded {
		if _, isObject := want.(map[string]any); isObject {
			matches := func(have any) bool { return len(losses(at, want, have)) == 0 }
			if !slices.ContainsFunc(seen, matches) {
				lost = append(lost, fmt.Sprintf("%s has nothing like %v", at, want))
			}
			continue
		}
		// A list of plain values is one value.
		if len(seen) != len(recorded) {
			return changed(at, recorded, seen)
		}
		lost = append(lost, losses(at, want, seen[i])...)
	}
	return lost
}

func lossesOfText(at, recorded, seen string) []string {
	// An annotation holds JSON as text.
	var want, have map[string]any
	if json.Unmarshal([]byte(recorded), &want) == nil && json.Unmarshal([]byte(seen), &have) == nil {
		return losses(at, want, have)
	}
	if timeless(recorded) != timeless(seen) {
		return changed(at, recorded, seen)
	}
	return nil
}

func timeless(text string) string {
	return roundID.ReplaceAllString(timestamp.ReplaceAllString(text, "TIME"), "$1-TIME")
}

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)
	sampleLine = regexp.MustCompile(`(?m)^(\w+)(\{.*\})? (\S+)$`)
	label      = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

// decodeMetrics returns the types and samples in Prometheus's text format, less the values that are times.
func decodeMetrics(text string) any {
	types := map[string]any{}
	for _, match := range typeLine.FindAllStringSubmatch(text, -1) {
		types[match[1]] = match[2]
	}
	var samples []any
	for _, match := range sampleLine.FindAllStringSubmatch(text, -1) {
		labels := map[string]any{}
		for _, pair := range label.FindAllStringSubmatch(match[2], -1) {
			labels[pair[1]] = pair[2]
		}
		sample := map[string]any{"name": match[1], "labels": labels}
		if !strings.HasSuffix(match[1], "_timestamp_seconds") {
			sample["value"] = match[3]
		}
		samples = append(samples, sample)
	}
	return map[string]any{"types": types, "samples": samples}
}
