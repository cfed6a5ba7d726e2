package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// lockKey is the one key that k3spki writes. It expires with its lease.
const lockKey = "/k3spki/restart"

// ErrRace means that another host changed the lock first.
var ErrRace = errors.New("another host came first")

// Lock is the right to restart a member. The zero Lock is a free one.
type Lock struct {
	Holder   string
	revision json.Number
}

// Lock reads the lock.
func (c Client) Lock(ctx context.Context, endpoint string) (Lock, error) {
	var answer struct {
		Kvs []struct {
			Value    []byte
			Revision json.Number `json:"mod_revision"`
		}
	}
	if err := c.post(ctx, endpoint, "kv/range", object{"key": []byte(lockKey)}, &answer); err != nil {
		return Lock{}, err
	}
	if len(answer.Kvs) == 0 {
		return Lock{}, nil
	}
	return Lock{Holder: string(answer.Kvs[0].Value), revision: answer.Kvs[0].Revision}, nil
}

// Swap gives the lock to holder for ttl, or frees it if ttl is zero. It fails
// with ErrRace unless the lock is still as it was read.
func (c Client) Swap(ctx context.Context, endpoint string, read Lock, holder string, ttl time.Duration) error {
	key := []byte(lockKey)
	change := object{"request_delete_range": object{"key": key}}
	if ttl > 0 {
		lease, err := c.grantLease(ctx, endpoint, ttl)
		if err != nil {
			return err
		}
		change = object{"request_put": object{"key": key, "value": []byte(holder), "lease": lease}}
	}
	// An empty Number is written as 0, the revision of a key that does not exist.
	unchanged := object{"key": key, "target": "MOD", "mod_revision": read.revision}
	transaction := object{"compare": []object{unchanged}, "success": []object{change}}
	var answer struct{ Succeeded bool }
	if err := c.post(ctx, endpoint, "kv/txn", transaction, &answer); err != nil {
		return err
	}
	if !answer.Succeeded {
		return ErrRace
	}
	return nil
}

// grantLease returns the id of a lease that lasts for ttl, rounded up to whole seconds.
func (c Client) grantLease(ctx context.Context, endpoint string, ttl time.Duration) (string, error) {
	seconds := int64((ttl + time.Second - 1) / time.Second)
	var lease struct{ ID json.Number }
	err := c.post(ctx, endpoint, "lease/grant", object{"TTL": seconds}, &lease)
	return lease.ID.String(), err
}
