package vault

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// The fields of a secret.
const (
	// valueField is one string, as Vault would reorder JSON and round its numbers.
	valueField = "value"
	// writtenAsField is the number of the version that k3spki wrote. A rollback
	// copies it to a version with another number, which is how one is recognised.
	writtenAsField = "written_as"
)

// clockMargin is how far Vault's clock may be ahead of ours.
const clockMargin = time.Minute

// versionInfo is what Vault says of one version.
type versionInfo struct {
	Number  int    `json:"version"`
	Created string `json:"created_time"`
	// Deletion is empty, or the time at which the version was or will be deleted.
	Deletion  string `json:"deletion_time"`
	Destroyed bool   `json:"destroyed"`
}

// id has the time as well as the number, since numbers restart at 1 once a
// secret's metadata is deleted.
func (v versionInfo) id() store.Version {
	return store.Version(strconv.Itoa(v.Number) + "@" + v.Created)
}

func (v versionInfo) deleted(now time.Time) bool {
	at, err := time.Parse(time.RFC3339Nano, v.Deletion)
	return err == nil && at.Before(now.Add(clockMargin))
}

// An entry is one version of a secret. The zero entry stands for none.
type entry struct {
	Fields map[string]json.RawMessage `json:"data"`
	Info   versionInfo                `json:"metadata"`
}

func (e entry) exists() bool { return e.Info.Number > 0 }

// hidden reports whether the version is deleted or destroyed.
func (e entry) hidden() bool { return e.exists() && e.Fields == nil }

func (e entry) text(field string) string {
	var text string
	_ = json.Unmarshal(e.Fields[field], &text) // Anything but a string counts as empty.
	return text
}

// value returns all of the fields if someone has replaced ours. The caller then
// sees a damaged value, which it can write over.
func (e entry) value() []byte {
	if text := e.text(valueField); text != "" {
		return []byte(text)
	}
	all, _ := json.Marshal(e.Fields) // They were decoded from JSON.
	return all
}

// writtenAs is zero for a value that k3spki did not write.
func (e entry) writtenAs() int {
	number, _ := strconv.Atoi(e.text(writtenAsField))
	return max(number, 0)
}

func (e entry) secret(k key) store.Secret {
	return store.Secret{Value: e.value(), Version: e.Info.id(), ARN: k.String()}
}

// notFound reads a 404. That can mean much else, so ok is set only for the two
// answers of a KV mount: a hidden version, or a bare, empty list of errors.
func notFound(err error) (hidden entry, ok bool) {
	status, isStatus := errors.AsType[*api.StatusError](err)
	if !isStatus || status.Status != http.StatusNotFound {
		return entry{}, false
	}
	var reply struct {
		Errors []string
		Data   entry
	}
	if json.Unmarshal(status.Body, &reply) != nil {
		return entry{}, false
	}
	if reply.Data.hidden() {
		return reply.Data, true
	}
	return entry{}, reply.Errors != nil && len(reply.Errors) == 0
}

// hiddenError explains a current version that is deleted or destroyed. The second
// is no ErrScheduled, with which a caller would count on getting it back.
func hiddenError(k key, current versionInfo) error {
	if current.Destroyed {
		return fmt.Errorf("its current version, %d, was destroyed; run `%s`, and then `terraform apply` puts it back if the state has a copy",
			current.Number, removalCommand(k))
	}
	return fmt.Errorf("%w: Vault has hidden version %d since %s; restore it with `k3spki purge --undo`, or give it up with `%s`",
		store.ErrScheduled, current.Number, current.Deletion, removalCommand(k))
}

func removalCommand(k key) string {
	return fmt.Sprintf("vault kv metadata delete -mount=%s %s", k.mount, k.path)
}
