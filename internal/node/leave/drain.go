package leave

import (
	"context"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
)

// drain evicts the node's pods, and heeds their disruption budgets. No pod keeps
// the node for longer than DrainTimeout.
func (l *Leaver) drain(ctx context.Context) {
	if l.DrainTimeout == 0 || l.Nodeless {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, l.DrainTimeout)
	defer cancel()
	l.Log.Info("draining", "node", l.Name)
	if err := l.retry(ctx, l.evictPods); err != nil {
		l.Log.Warn("the drain has not finished, and leaving goes on", "reason", err)
	}
}

// evictPods fails while a pod is left.
func (l *Leaver) evictPods(ctx context.Context) error {
	api, err := l.findAPI(ctx)
	if err != nil {
		return err
	}
	if err := l.cordon(ctx, api); err != nil {
		return err
	}
	pods, err := api.PodsToDrain(ctx, l.Name)
	if err != nil || len(pods) == 0 {
		return err
	}
	first := pods[0]
	reason := fmt.Errorf("the pod %s/%s has yet to end", first.Namespace, first.Name)
	for _, pod := range slices.DeleteFunc(pods, func(pod kube.Pod) bool { return pod.Terminating }) {
		if err := api.Evict(ctx, pod); err != nil {
			reason = fmt.Errorf("evicting the pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return reason
}

func (l *Leaver) cordon(ctx context.Context, api kube.Client) error {
	changed, err := api.Cordon(ctx, l.Name)
	if !changed {
		return err
	}
	// A request that fails may have been carried out all the same.
	l.departure.Cordoned = true
	if saveErr := l.departure.Save(l.Host); saveErr != nil {
		return saveErr
	}
	return err
}

func (l *Leaver) uncordon(ctx context.Context) error {
	api, err := l.findAPI(ctx)
	if err == nil {
		err = api.Uncordon(ctx, l.Name)
	}
	if err != nil {
		return fmt.Errorf("%w; run `kubectl uncordon %s`", err, l.Name)
	}
	return nil
}
