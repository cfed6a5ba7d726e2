package supervisor

import (
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Files is bootstrap data, by path below the server directory.
type Files map[string]pki.Secret

// Paths of the bootstrap files that rotate-ca cannot replace. See defaultBootstrap in
// k3s-io/k3s, pkg/server/handlers/cert.go.
const (
	Passwd           = "cred/passwd"
	IPSecKey         = "cred/ipsec.psk"
	EncryptionConfig = "cred/encryption-config.json"
	EncryptionState  = "cred/encryption-state.json"
)

// jsonKeys has each file's key in the JSON that servers exchange. See
// ControlRuntimeBootstrap in k3s-io/k3s, pkg/daemons/config/types.go.
var jsonKeys = map[string]string{
	"tls/server-ca.crt":         "ServerCA",
	"tls/server-ca.key":         "ServerCAKey",
	"tls/client-ca.crt":         "ClientCA",
	"tls/client-ca.key":         "ClientCAKey",
	"tls/request-header-ca.crt": "RequestHeaderCA",
	"tls/request-header-ca.key": "RequestHeaderCAKey",
	"tls/etcd/server-ca.crt":    "ETCDServerCA",
	"tls/etcd/server-ca.key":    "ETCDServerCAKey",
	"tls/etcd/peer-ca.crt":      "ETCDPeerCA",
	"tls/etcd/peer-ca.key":      "ETCDPeerCAKey",
	"tls/service.key":           "ServiceKey",
	Passwd:                      "PasswdFile",
	IPSecKey:                    "IPSECKey",
	EncryptionConfig:            "EncryptionConfig",
	EncryptionState:             "EncryptionHash",
}

// ReadFiles returns the bootstrap files that read finds. read gives "" for a missing one.
func ReadFiles(read func(path string) (string, error)) (Files, error) {
	files := Files{}
	for path := range jsonKeys {
		text, err := read(path)
		if err != nil {
			return nil, err
		}
		if text != "" {
			files[path] = pki.NewSecret(text)
		}
	}
	return files, nil
}

// bootstrap is Files as servers exchange them. See ReadFromDisk in k3s-io/k3s,
// pkg/bootstrap/bootstrap.go.
type bootstrap map[string]bootstrapFile

type bootstrapFile struct {
	Timestamp time.Time
	Content   []byte
}

// Stamps has the time that the datastore keeps with each file.
type Stamps map[string]time.Time

// Newer reports whether a file on disk is so much newer than the datastore's that
// it stops a start if the two differ. See isNewerFile in k3s-io/k3s,
// pkg/cluster/bootstrap.go.
func Newer(written, saved time.Time) bool { return written.Unix()-saved.Unix() >= 3 }

func (b bootstrap) files() (Files, Stamps) {
	files := Files{}
	stamps := Stamps{}
	for path, key := range jsonKeys {
		file := b[key]
		stamps[path] = file.Timestamp
		if len(file.Content) > 0 {
			files[path] = pki.NewSecret(string(file.Content))
		}
	}
	return files, stamps
}

func (f Files) bootstrap(stamp time.Time) (bootstrap, error) {
	data := bootstrap{}
	for path, content := range f {
		key, known := jsonKeys[path]
		if !known {
			return nil, fmt.Errorf("%s is not a bootstrap file", path)
		}
		data[key] = bootstrapFile{Timestamp: stamp, Content: []byte(content.Reveal())}
	}
	return data, nil
}
