package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
)

// Inspector finds the workloads that a step would break. It holds one page of
// objects at a time, and keeps nothing of them but names.
type Inspector struct {
	Client Client
	Loss   workloads.Loss
	Roots  workloads.RootDates

	// arrival is that of namespace. One is enough, as pods are listed by namespace.
	namespace string
	arrival   workloads.Arrival
	// nodeExists has the Nodes that have been asked for.
	nodeExists map[string]bool
}

// Survey lists the workloads of each kind that the step can break. The caller dates the result.
func (i *Inspector) Survey(ctx context.Context) rollout.Survey {
	survey := rollout.Survey{For: i.Loss.Digest()}
	var podsErr, secretsErr error
	if i.Loss.BreaksPods() {
		const unfinished = "status.phase!=Succeeded,status.phase!=Failed"
		podsErr = listEverywhere(ctx, i.Client, "pods", unfinished, func(pod workloads.Pod) error {
			survey.Listed++
			breaks, err := i.breaksPod(ctx, pod)
			if breaks {
				survey.Pods.Add(pod.Metadata.FullName())
			}
			return err
		})
	}
	if i.Loss.BreaksTokens() {
		const tokens = "type=kubernetes.io/service-account-token"
		secretsErr = listEverywhere(ctx, i.Client, "secrets", tokens, func(secret workloads.TokenSecret) error {
			survey.Listed++
			if i.Loss.BreaksSecret(secret) {
				survey.Secrets.Add(secret.Metadata.FullName())
			}
			return nil
		})
	}
	if err := cmp.Or(podsErr, secretsErr); err != nil {
		survey.Unchecked = err.Error()
	}
	return survey
}

// Recheck asks after the workloads that a survey names. One that cannot be read still counts.
func (i *Inspector) Recheck(ctx context.Context, survey rollout.Survey) (pods, secrets rollout.Laggards) {
	pods = survey.Pods.Without(func(name string) bool {
		var pod workloads.Pod
		found, err := i.Client.find(ctx, pathOf("pods", name), &pod)
		if !found {
			return err == nil
		}
		breaks, err := i.breaksPod(ctx, pod)
		return !breaks && err == nil
	})
	secrets = survey.Secrets.Without(func(name string) bool {
		var secret workloads.TokenSecret
		_, err := i.Client.find(ctx, pathOf("secrets", name), &secret)
		return !i.Loss.BreaksSecret(secret) && err == nil
	})
	return pods, secrets
}

// pathOf takes a name such as "kube-system/coredns".
func pathOf(resource, fullName string) string {
	namespace, name, _ := strings.Cut(fullName, "/")
	return "/api/v1/namespaces/" + namespace + "/" + resource + "/" + name
}

func (i *Inspector) breaksPod(ctx context.Context, pod workloads.Pod) (bool, error) {
	if !pod.MayHoldRoots() {
		return false, nil
	}
	namespace := pod.Metadata.Namespace
	if namespace != i.namespace {
		arrival, err := i.arrivalIn(ctx, namespace)
		if err != nil {
			return false, fmt.Errorf("the namespace %s: %w", namespace, err)
		}
		i.namespace = namespace
		i.arrival = arrival
	}
	if !i.Loss.BreaksPod(pod, i.arrival) {
		return false, nil
	}
	// A pod's status outlives its Node. One on a Node that is only not Ready may well be running.
	return i.hasNode(ctx, pod.Spec.NodeName)
}

func (i *Inspector) arrivalIn(ctx context.Context, namespace string) (workloads.Arrival, error) {
	var configMap workloads.RootCA
	if err := i.Client.Get(ctx, pathOf("configmaps", namespace+"/"+workloads.RootCAName), &configMap); err != nil {
		return workloads.Arrival{}, fmt.Errorf("reading its ConfigMap %s: %w", workloads.RootCAName, err)
	}
	return i.Loss.ArrivalIn(configMap, i.Roots)
}

func (i *Inspector) hasNode(ctx context.Context, name string) (bool, error) {
	if exists, asked := i.nodeExists[name]; asked {
		return exists, nil
	}
	exists, err := i.Client.find(ctx, nodesPath+"/"+name, nil)
	if err != nil {
		return false, fmt.Errorf("reading the Node %s: %w", name, err)
	}
	if i.nodeExists == nil {
		i.nodeExists = map[string]bool{}
	}
	i.nodeExists[name] = exists
	return exists, nil
}

// DateRoots shows dating every namespace's ca.crt, and returns its result.
func (c Client) DateRoots(ctx context.Context, dating workloads.Dating) (workloads.RootDates, error) {
	err := listEverywhere(ctx, c, "configmaps", "metadata.name="+workloads.RootCAName, func(configMap workloads.RootCA) error {
		if !dating.See(configMap) {
			return errors.New("a namespace does not have the new roots yet")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return dating.Result(), nil
}

// listEverywhere calls visit for each object, in any namespace, that matches a field selector.
func listEverywhere[T any](ctx context.Context, c Client, resource, fields string, visit func(T) error) error {
	query := map[string]string{"limit": "100", "fieldSelector": fields}
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		err := c.call(ctx, http.MethodGet, "/api/v1/"+resource, query, nil, &page)
		if resume := resumeToken(err); resume != "" && resume != query["continue"] {
			query["continue"] = resume
			continue
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource, err)
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query["continue"] = page.Metadata.Continue
	}
}

// resumeToken returns how a listing that has outlived its snapshot of the datastore
// can go on in the present one. It then misses only objects made since it began.
func resumeToken(err error) string {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || !apierrors.IsResourceExpired(err) {
		return ""
	}
	return status.ErrStatus.Continue
}
