package rollout

import (
	"fmt"
	"time"
)

// This file is for one of two servers. If both are etcd members, the other's restart
// takes the API away, and with it the lock that would show that it was planned.

// noteOutage keeps Memory.OnlyPeer and Memory.CutOffSince.
func (d *decider) noteOutage() {
	switch {
	case d.IsAgent:
	case d.Cluster != nil:
		d.Memory.CutOffSince = time.Time{}
		d.Memory.OnlyPeer = ""
		if len(d.Cluster.Peers) == 1 {
			d.Memory.OnlyPeer = d.Cluster.Peers[0].Name
		}
	case d.Memory.OnlyPeer != "" && d.Memory.CutOffSince.IsZero() && d.Health != Down:
		// A service that stopped while the API answered did not stop for want of it.
		d.Memory.CutOffSince = d.Now
	}
}

// excuse says why what is wrong with this server may pass by itself, or is empty.
func (d *decider) excuse() string {
	peer := d.Memory.OnlyPeer
	hasOwnFault := d.Memory.Attempt != nil || d.Memory.LastFailure != nil || d.StaleListener
	if peer == "" || hasOwnFault {
		return ""
	}
	if d.Cluster == nil {
		deadline := d.Memory.CutOffSince.Add(d.Timeout)
		if d.Now.Sub(d.Memory.CutOffSince).Abs() >= d.Timeout {
			return ""
		}
		return fmt.Sprintf("the API is down, as it is while the other server, %s, restarts; that has until %s", peer, formatTime(deadline))
	}
	justReleased := d.Now.Sub(d.Cluster.Lock.ReleasedAt).Abs() < d.shortTimeout()
	if d.Health == Unready && (d.otherHolder() != "" || justReleased) {
		return "this server has yet to recover from a restart of one of the two"
	}
	return ""
}
