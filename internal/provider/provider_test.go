package provider

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// What the provider does under a CLI is tested in test/acceptance.

func TestEveryAttributeIsDescribedAndSecretsAreMarked(t *testing.T) {
	schemas, err := NewServer("test").GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil || len(schemas.Diagnostics) > 0 {
		t.Fatalf("the schema is invalid: %v %+v", err, schemas.Diagnostics)
	}
	secrets := []string{"files", "record", "token", "secure_token", "token_wo", "private_key_pem", "private_key_pem_wo"}
	var walk func(where string, attributes []*tfprotov6.SchemaAttribute)
	walk = func(where string, attributes []*tfprotov6.SchemaAttribute) {
		for _, a := range attributes {
			if a.Description == "" {
				t.Errorf("%s.%s has no description", where, a.Name)
			}
			if slices.Contains(secrets, a.Name) && !a.Sensitive {
				t.Errorf("%s.%s is not sensitive", where, a.Name)
			}
			if a.NestedType != nil {
				walk(where+"."+a.Name, a.NestedType.Attributes)
			}
		}
	}
	for _, group := range []map[string]*tfprotov6.Schema{
		{"provider": schemas.Provider}, schemas.ResourceSchemas, schemas.DataSourceSchemas, schemas.EphemeralResourceSchemas,
	} {
		for name, schema := range group {
			walk(name, schema.Block.Attributes)
		}
	}
}

func TestSettingsSurviveTheState(t *testing.T) {
	full := store.Settings{KMSKeyID: "key", Tags: map[string]string{"a": "1", "b": ""}, ReplicaRegions: []string{"x", "y"}}
	if back := recordedSettings(settingsValue(&full)); fmt.Sprint(back) != fmt.Sprint(full) {
		t.Errorf("got %v back, want %v", back, full)
	}
	if empty := (store.Settings{Tags: map[string]string{}, ReplicaRegions: []string{}}); !settingsValue(&empty).Equal(settingsValue(&store.Settings{})) {
		t.Error("empty settings differ from none, so writing tags = {} would plan a change")
	}
	for name, c := range map[string]struct {
		next  store.Settings
		drops bool
	}{
		"nothing changes": {full, false},
		"values change":   {store.Settings{KMSKeyID: "other", Tags: map[string]string{"a": "2", "b": "3", "c": ""}, ReplicaRegions: []string{"y", "z", "x"}}, false},
		"the key goes":    {store.Settings{Tags: full.Tags, ReplicaRegions: full.ReplicaRegions}, true},
		"a tag goes":      {store.Settings{KMSKeyID: "key", Tags: map[string]string{"a": "1"}, ReplicaRegions: full.ReplicaRegions}, true},
		"a replica goes":  {store.Settings{KMSKeyID: "key", Tags: full.Tags, ReplicaRegions: []string{"x"}}, true},
	} {
		if got := dropsSettings(full, c.next); got != c.drops {
			t.Errorf("%s: dropsSettings = %t", name, got)
		}
	}
}

func TestErrorsBecomeDiagnostics(t *testing.T) {
	for _, c := range []struct {
		err  error
		want string
	}{
		{errors.Join(errors.New("first"), errors.New("second.")), "|Title|First.\nSecond."},
		{fmt.Errorf("wrapped: %w", identity.Refuse("generation", "Refused", "Why.")), "generation|Refused|Why."},
		{identity.Refuse("token_wo", "Refused", "Why."), "|Refused|Why."},
	} {
		var diags diag.Diagnostics
		if !reportError(&diags, "Title", c.err) || len(diags) != 1 {
			t.Fatalf("%v gave %v", c.err, diags)
		}
		argument := ""
		if d, ok := diags[0].(diag.DiagnosticWithPath); ok {
			argument = d.Path().String()
		}
		if got := argument + "|" + diags[0].Summary() + "|" + diags[0].Detail(); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestASentenceKeepsAnArgumentsSpelling(t *testing.T) {
	got := sentence(errors.New("kms_key_id is wrong\ntake out kms_key_id"))
	if want := "kms_key_id is wrong.\nTake out kms_key_id."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALabelIsOneLineOfText(t *testing.T) {
	longest := strings.Repeat("x", identity.MaxLabelLength)
	for _, label := range []string{"2030-01-leak", "Fuite n° 2", longest} {
		if err := validateLabel(label); err != nil {
			t.Errorf("%q is refused: %v", label, err)
		}
	}
	for _, label := range []string{"", " ", "leak ", "leak\r\n", "a\nb", longest + "x"} {
		if validateLabel(label) == nil {
			t.Errorf("%q is accepted", label)
		}
	}
}
