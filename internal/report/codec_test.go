package report

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// largestRecord follows many rotations of a cluster whose 5,000 agents all lag.
// Its text is of the character that JSON makes longest.
func largestRecord() Record {
	long := strings.Repeat("<", 5000)
	laggards := make([]Laggard, 5000)
	for i := range laggards {
		laggards[i] = Laggard{Name: strings.Repeat("n", 300), Reason: long}
	}
	var record Record
	for generation := 1; generation < 300; generation++ {
		sight := sightOf(start.Add(time.Duration(generation)*time.Second), storedCA(generation, generation), holds(generation, generation))
		for _, subject := range Subjects() {
			sight.Records[subject] = sight.Records[ClusterCA]
			sight.Servers[0].Holdings[subject] = holds(generation, generation)
		}
		if generation == 299 {
			sight.Agents = AgentCensus{Counts: Counts{Current: 1, Behind: 4990, Down: 10, Ignored: 2, Unbounded: 3}, Laggards: laggards}
			sight.AddTrouble(laggards[0].Name, long, 0)
		}
		sight.LeafExpiry = start.Add(time.Hour)
		sight.CAExpiry = start.Add(2 * time.Hour)
		record, _ = record.Successor(sight, Terms{Turn: OnDuty})
	}
	return record
}

func TestTheLargestReportFitsAndReadsBack(t *testing.T) {
	record := largestRecord()
	data := pkitest.Must(Encode(record))
	if err := store.CheckValue(data); err != nil {
		t.Fatal(err)
	}
	if got := pkitest.Must(Decode("prod", data)); !reflect.DeepEqual(got, record) {
		t.Errorf("wrote %+v\nread %+v", record, got)
	}
	var fields map[string]any
	pkitest.Must(0, json.Unmarshal(data, &fields))
	for name, value := range fields {
		if _, nested := value.(map[string]any); nested {
			t.Errorf("%s is an object", name)
		}
	}
	if fields["agents_behind"] != "4990" || fields["cluster_ca_generation"] != "299" || len(record.History) != 4*maxRotations {
		t.Errorf("got %.500s", data)
	}
}

func TestDecodeRefusesWhatNoServerWrote(t *testing.T) {
	good := Record{Cluster: Compose(sightOf(start, storedCA(1, 1), holds(1, 1)), Cluster{})}
	changed := func(change func(*Record)) []byte {
		record := good
		change(&record)
		return pkitest.Must(Encode(record))
	}
	data := pkitest.Must(Encode(good))
	for name, bad := range map[string][]byte{
		"empty":             nil,
		"cut short":         data[:len(data)/2],
		"edited":            []byte(strings.Replace(string(data), `"s1"`, `"s2"`, 1)),
		"another cluster":   changed(func(r *Record) { r.Cluster.Cluster = "dev" }),
		"a reader's state":  changed(func(r *Record) { r.State = Unknown }),
		"settled on no CAs": changed(func(r *Record) { r.Items = nil }),
		"a wrong type":      pkitest.Must(identity.Seal(map[string]any{"kind": "status", "cluster": "prod", "state": 1})),
	} {
		if _, err := Decode("prod", bad); !errors.Is(err, identity.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
	saved := "\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n") + "\r\n"
	if _, err := Decode("prod", []byte(saved)); err != nil {
		t.Errorf("with a BOM and CRLF: %v", err)
	}
}

// FuzzDecode seals its input, which the checksum would otherwise turn away.
func FuzzDecode(f *testing.F) {
	sight := sightOf(start, storedCA(2, 1), holds(2, 1), holds(1, 1))
	record, _ := Record{}.Successor(sight, Terms{Turn: OnDuty})
	f.Add(pkitest.Must(Encode(record)))
	f.Add([]byte(`{"kind":"status","cluster":"prod","state":"rolling","reason":"\u001b","laggards":[{}],"history":[{"item":"x"}],"writes":null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var fields flat
		if json.Unmarshal(data, &fields) == nil && fields != nil {
			delete(fields, "checksum")
			delete(fields, "format")
			data, _ = identity.Seal(fields)
		}
		record, err := Decode("prod", data)
		if err != nil {
			return
		}
		if strings.ContainsFunc(record.Reason+record.ReportedBy, unicode.IsControl) {
			t.Fatalf("%+v is not fit to print", record)
		}
		reading := Judge(record.Cluster, start)
		pkitest.Must(0, reading.WriteTable(io.Discard, start))
		pkitest.Must(0, WriteHistories(io.Discard, []History{reading.HistoryAt(start)}, start))

		// A server must be able to replace whatever it can read.
		next, _ := record.Successor(sight, Terms{Turn: OnDuty, Limited: true})
		written := pkitest.Must(Encode(next))
		pkitest.Must(Decode("prod", written))
		pkitest.Must(0, store.CheckValue(written))
	})
}
