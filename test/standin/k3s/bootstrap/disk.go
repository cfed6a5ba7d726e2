// Package bootstrap implements k3s's bootstrap data: the files that all
// servers share, their encrypted record in the datastore, the comparison of
// the two at start, and the rules by which rotate-ca replaces them.
package bootstrap

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// Paths maps each key of the data to its file under the server directory.
var Paths = map[string]string{
	"ServerCA": "tls/server-ca.crt", "ServerCAKey": "tls/server-ca.key",
	"ClientCA": "tls/client-ca.crt", "ClientCAKey": "tls/client-ca.key",
	"RequestHeaderCA": "tls/request-header-ca.crt", "RequestHeaderCAKey": "tls/request-header-ca.key",
	"ETCDServerCA": "tls/etcd/server-ca.crt", "ETCDServerCAKey": "tls/etcd/server-ca.key",
	"ETCDPeerCA": "tls/etcd/peer-ca.crt", "ETCDPeerCAKey": "tls/etcd/peer-ca.key",
	"ServiceKey":       "tls/service.key",
	"PasswdFile":       "cred/passwd",
	"IPSECKey":         "cred/ipsec.psk",
	"EncryptionConfig": "cred/encryption-config.json",
	"EncryptionHash":   "cred/encryption-state.json",
}

// A File is one file's content and modification time.
type File struct {
	Timestamp time.Time
	Content   []byte
}

// Data holds files by their key in [Paths].
type Data map[string]File

// Read returns those of the files that exist under dir.
func Read(dir string) (Data, error) {
	data := Data{}
	for key, name := range Paths {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		data[key] = File{info.ModTime(), content}
	}
	return data, nil
}

// Write writes every file under dir, dated with its timestamp.
func (d Data) Write(dir string) error {
	for key, name := range Paths {
		if file, ok := d[key]; ok {
			path := filepath.Join(dir, name)
			if err := errors.Join(kube.WriteFile(path, file.Content, 0o600), os.Chtimes(path, file.Timestamp, file.Timestamp)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Populated reports whether cred, tls and tls/etcd all hold something.
// Otherwise k3s does not compare the disk with anything.
func Populated(dir string) bool {
	return !slices.ContainsFunc([]string{"cred", "tls", "tls/etcd"}, func(name string) bool {
		entries, _ := os.ReadDir(filepath.Join(dir, name))
		return len(entries) == 0
	})
}

// skew is by how many whole seconds a file must be ahead to count as newer.
const skew = 3

// Reconcile brings dir in line with the stored data. The disk never wins: a
// differing file that is newer than the stored one is a [NewerError], and then
// nothing is written.
func Reconcile(dir string, stored Data) error {
	if !Populated(dir) {
		return stored.Write(dir)
	}
	disk, err := Read(dir)
	if err != nil {
		return err
	}
	var newer NewerError
	update := false
	for key, name := range Paths {
		path := filepath.Join(dir, name)
		want, isStored := stored[key]
		switch have, exists := disk[key]; {
		case !isStored, exists && bytes.Equal(have.Content, want.Content):
		case exists && have.Timestamp.Unix()-want.Timestamp.Unix() >= skew:
			newer = append(newer, path)
		default:
			log.Printf("%s will be updated from the datastore.", path)
			update = true
		}
	}
	if len(newer) > 0 {
		slices.Sort(newer)
		return newer
	}
	if update {
		return stored.Write(dir)
	}
	return nil
}

// A NewerError lists the files that stop a server from starting.
type NewerError []string

func (e NewerError) Error() string {
	return fmt.Sprintf("%s newer than datastore and could cause a cluster outage", strings.Join(e, ", "))
}
