package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
)

const (
	// retirementName is a Lease of its own, because the first release drops what it
	// does not know from the lock's record. Its holder is making a survey.
	retirementName = "k3spki-retirement"
	// surveyTerm is how long the other servers leave a survey to the one that began it.
	surveyTerm = 10 * time.Minute
)

// RetirementNotes is what the servers know together about retirements.
type RetirementNotes struct {
	Roots    workloads.RootDates `json:"roots,omitempty"`
	Survey   rollout.Survey      `json:"survey,omitzero"`
	Deletion rollout.Deletion    `json:"deletion,omitzero"`
}

// Retirement is those notes as they were read.
type Retirement struct {
	RetirementNotes

	lease lease
}

// Surveyor names the server that is making a survey, or returns "".
func (r Retirement) Surveyor(now time.Time) string {
	// A term that begins in the future was dated by a wrong clock.
	if now.Sub(r.lease.Spec.Renewed.Time).Abs() > surveyTerm {
		return ""
	}
	return r.lease.Spec.Holder
}

// ReadRetirement returns the notes, which are empty until they are first written.
func (c Client) ReadRetirement(ctx context.Context) (Retirement, error) {
	var read Retirement
	err := c.Get(ctx, leasesPath+"/"+retirementName, &read.lease)
	if err != nil && !apierrors.IsNotFound(err) {
		return Retirement{}, fmt.Errorf("reading the Lease kube-system/%s: %w", retirementName, err)
	}
	err = versioned.Decode(read.lease.Metadata.Annotations[recordAnnotation], &read.RetirementNotes)
	if errors.Is(err, versioned.ErrNewer) {
		return Retirement{}, fmt.Errorf("the Lease kube-system/%s %w", retirementName, err)
	}
	if err != nil {
		// Without the notes a retirement only waits for more, so damaged ones are replaced.
		read.RetirementNotes = RetirementNotes{}
	}
	return read, nil
}

// BeginSurvey tells the other servers that the one called name is making a survey. It
// fails with rollout.ErrRace if the Lease has changed since it was read.
func (c Client) BeginSurvey(ctx context.Context, read Retirement, name string, now time.Time) error {
	next := read.lease.successor(retirementName)
	next.Spec.Holder = name
	next.Spec.Renewed = metav1.NewMicroTime(now)
	next.Spec.Seconds = int64(surveyTerm / time.Second)
	return c.put(ctx, next)
}

// WriteRetirement replaces the notes that were read and leaves the Lease free, or
// fails with rollout.ErrRace.
func (c Client) WriteRetirement(ctx context.Context, read Retirement, notes RetirementNotes) error {
	text, err := versioned.Encode(notes, read.lease.Metadata.Annotations[recordAnnotation])
	if err != nil {
		return fmt.Errorf("the Lease kube-system/%s %w", retirementName, err)
	}
	next := read.lease.successor(retirementName)
	next.Metadata.Annotations[recordAnnotation] = string(text)
	return c.put(ctx, next)
}

// find reads the object at path, and reports whether there is one.
func (c Client) find(ctx context.Context, path string, into any) (bool, error) {
	err := c.call(ctx, http.MethodGet, path, nil, nil, into)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
