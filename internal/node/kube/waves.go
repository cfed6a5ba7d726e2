package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
)

const (
	// wavesName is that of the Lease, and of the Role and RoleBinding that let kubelets read it.
	wavesName      = "k3spki-waves"
	waveAnnotation = "k3spki/wave"
	// turnKey is the annotation with an agent's Turn. It is also a label of its Node
	// while that has a ticket, by which servers notice it among thousands.
	turnKey = "k3spki/turn"

	rbacPath = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/"
)

// Wave is the wave as it was read.
type Wave struct {
	rollout.Wave

	// Newer is set if a later release wrote it in a format of its own. It then has no seats.
	Newer error

	lease lease
}

// ReadWave returns the wave, which is zero until it is first written.
func (c Client) ReadWave(ctx context.Context) (Wave, error) {
	var wave Wave
	err := c.call(ctx, http.MethodGet, leasesPath+"/"+wavesName, nil, nil, &wave.lease)
	switch {
	case apierrors.IsNotFound(err):
		return Wave{}, nil
	case err != nil:
		return Wave{}, fmt.Errorf("reading the Lease kube-system/%s: %w", wavesName, err)
	}
	// A damaged wave is taken for an empty one, after which one agent goes alone.
	err = versioned.Decode(wave.lease.Metadata.Annotations[waveAnnotation], &wave.Wave)
	if err != nil {
		wave.Wave = rollout.Wave{}
	}
	if errors.Is(err, versioned.ErrNewer) {
		wave.Newer = fmt.Errorf("the Lease kube-system/%s %w", wavesName, err)
	}
	wave.Admitter = wave.lease.Spec.Holder
	wave.RenewedAt = wave.lease.Spec.Renewed.Time
	return wave, nil
}

// SwapWave replaces old with next, or fails with rollout.ErrRace if it has changed.
func (c Client) SwapWave(ctx context.Context, old Wave, next rollout.Wave) error {
	text, err := versioned.Encode(next, old.lease.Metadata.Annotations[waveAnnotation])
	if err != nil {
		return fmt.Errorf("the Lease kube-system/%s %w", wavesName, err)
	}
	replacement := old.lease.successor(wavesName)
	replacement.Metadata.Annotations[waveAnnotation] = string(text)
	replacement.Spec.Holder = next.Admitter
	replacement.Spec.Renewed = metav1.NewMicroTime(next.RenewedAt)
	replacement.Spec.Seconds = int64(rollout.AdmitterTerm / time.Second)
	return c.put(ctx, replacement)
}

// ShowWaveToAgents lets every kubelet read the wave's Lease, and no other.
func (c Client) ShowWaveToAgents(ctx context.Context) error {
	type object = map[string]any
	const group = "rbac.authorization.k8s.io"
	metadata := object{"name": wavesName}
	role := object{"metadata": metadata, "rules": []object{{
		"apiGroups":     []string{"coordination.k8s.io"},
		"resources":     []string{"leases"},
		"resourceNames": []string{wavesName},
		"verbs":         []string{"get"},
	}}}
	binding := object{
		"metadata": metadata,
		"roleRef":  object{"apiGroup": group, "kind": "Role", "name": wavesName},
		"subjects": []object{{"apiGroup": group, "kind": "Group", "name": "system:nodes"}},
	}
	if err := c.createIfAbsent(ctx, "roles", role); err != nil {
		return err
	}
	return c.createIfAbsent(ctx, "rolebindings", binding)
}

func (c Client) createIfAbsent(ctx context.Context, resource string, object any) error {
	err := c.call(ctx, http.MethodPost, rbacPath+resource, nil, object, nil)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating %s/%s in kube-system, without which agents do not wait for waves: %w", resource, wavesName, err)
	}
	return nil
}

// ReadAdmission is [Client.ReadWave] for an agent, to which every failure means something.
func (c Client) ReadAdmission(ctx context.Context) rollout.Admission {
	wave, err := c.ReadWave(ctx)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case unverified, apierrors.IsUnauthorized(err):
		return rollout.Admission{Answer: rollout.NoWaves}
	case apierrors.IsForbidden(err):
		return rollout.Admission{Answer: rollout.Forbidden}
	case err != nil:
		return rollout.Admission{Answer: rollout.Unanswered}
	case wave.RenewedAt.IsZero(), wave.Newer != nil:
		return rollout.Admission{Answer: rollout.NoWaves}
	}
	return rollout.Admission{Answer: rollout.Read, Wave: wave.Wave}
}

// LastHeartbeat returns when a kubelet last renewed its Lease, by its own clock.
func (c Client) LastHeartbeat(ctx context.Context, name string) (time.Time, error) {
	var heartbeat lease
	err := c.call(ctx, http.MethodGet, nodeLeasesPath+"/"+name, nil, nil, &heartbeat)
	return heartbeat.Spec.Renewed.Time, err
}

// PublishTurn puts a Turn on the agent's own Node.
func (c Client) PublishTurn(ctx context.Context, name string, turn rollout.Turn) error {
	text, err := versioned.Encode(turn, "")
	if err != nil {
		return err
	}
	var label *string // null removes it
	if turn.Ticket != "" {
		label = new("true")
	}
	patch := map[string]any{"metadata": map[string]any{
		"annotations": map[string]string{turnKey: string(text)},
		"labels":      map[string]*string{turnKey: label},
	}}
	if err := c.call(ctx, http.MethodPatch, nodesPath+"/"+name, nil, patch, nil); err != nil {
		return fmt.Errorf("annotating the Node %s: %w", name, err)
	}
	return nil
}
