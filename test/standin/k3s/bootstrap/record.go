package bootstrap

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

// ErrOtherToken means that the record is under another password.
var ErrOtherToken = errors.New("bootstrap data already found and encrypted with different token")

// KV is the part of etcd that the record needs.
type KV interface {
	List(ctx context.Context, prefix string) (map[string][]byte, error)
	Put(ctx context.Context, key string, value []byte) error
	PutNew(ctx context.Context, key string, value []byte) (bool, error)
	Delete(ctx context.Context, key string) error
}

// A Record is the bootstrap data in a datastore, as seen with one password.
type Record struct {
	KV       KV
	Password string
}

// Key returns the record's key in the datastore.
func (r Record) Key() string {
	sum := sha256.Sum256([]byte(r.Password))
	return fmt.Sprintf("/bootstrap/%x", sum[:6])
}

func (r Record) raw(ctx context.Context) ([]byte, error) {
	values, err := r.KV.List(ctx, "/bootstrap")
	value, ok := values[r.Key()]
	if err == nil && !ok && len(values) > 0 {
		err = ErrOtherToken
	}
	return value, err
}

// Load returns the stored data, or nil if there is none yet.
func (r Record) Load(ctx context.Context) (Data, error) {
	value, err := r.raw(ctx)
	if err != nil || len(value) == 0 {
		return nil, err
	}
	salt, text, _ := bytes.Cut(value, []byte(":"))
	sealed, err := base64.StdEncoding.DecodeString(string(text))
	if err != nil {
		return nil, err
	}
	plain, err := r.cipher(salt).Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, err
	}
	var data Data
	return data, json.Unmarshal(plain, &data)
}

// LoadOrLock is [Record.Load] for a datastore that several servers may find
// empty at once. It returns nil only to the one that is to fill it, which
// holds an empty value as its lock. The others break that after five tries.
func (r Record) LoadOrLock(ctx context.Context) (Data, error) {
	for try := 1; ; try++ {
		if data, err := r.Load(ctx); data != nil || err != nil {
			return data, err
		}
		if locked, err := r.KV.PutNew(ctx, r.Key(), nil); locked || err != nil || try > 5 {
			return nil, err
		}
		if !machine.Sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
	}
}

// Save stores data. Without override it leaves a record that exists alone.
func (r Record) Save(ctx context.Context, data Data, override bool) error {
	if value, err := r.raw(ctx); err != nil || len(value) > 0 && !override {
		return err
	}
	return r.put(ctx, data)
}

// Move encrypts the record with another password. If it is not under r's
// password, nothing happens.
func (r Record) Move(ctx context.Context, password string) error {
	data, err := r.Load(ctx)
	if errors.Is(err, ErrOtherToken) || password == r.Password {
		return nil
	}
	if err != nil || data == nil {
		return err
	}
	if err := (Record{r.KV, password}).put(ctx, data); err != nil {
		return err
	}
	return r.KV.Delete(ctx, r.Key())
}

func (r Record) put(ctx context.Context, data Data) error {
	plain, err := json.Marshal(data)
	if err != nil {
		return err
	}
	salt := token.Random(8)
	sealed := r.cipher([]byte(salt)).Seal(nil, nil, plain, nil)
	return r.KV.Put(ctx, r.Key(), []byte(salt+":"+base64.StdEncoding.EncodeToString(sealed)))
}

// cipher returns AES-256-GCM that puts its nonce before the ciphertext. None
// of the calls can fail with these sizes.
func (r Record) cipher(salt []byte) cipher.AEAD {
	key, _ := pbkdf2.Key(sha1.New, r.Password, salt, 4096, 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
