package syncer

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// retirement is what one observation has read about retirements.
type retirement struct {
	// notes is nil until they are needed.
	notes     *kube.Retirement
	clientCAs kube.ClientCAs
}

// datingTries spaces out the tries to date the roots of one bundle.
type datingTries struct {
	bundle string
	count  int
	next   time.Time
}

// observeRetirement adds what a retirement waits for, and what it has left behind.
func (s *step) observeRetirement(ctx context.Context) {
	if s.view.Cluster == nil || s.stored == nil || s.view.Health != rollout.Ready {
		return
	}
	s.observeRootDates(ctx)
	s.observeWorkloads(ctx)
	s.observeRevocation(ctx)
}

// retirementNotes reads the notes once for each observation.
func (s *step) retirementNotes(ctx context.Context) (kube.Retirement, error) {
	if s.retirement.notes == nil {
		notes, err := s.api.ReadRetirement(ctx)
		if err != nil {
			return kube.Retirement{}, err
		}
		s.retirement.notes = &notes
	}
	return *s.retirement.notes, nil
}

func (s *step) serverBundle() []*x509.Certificate { return certificatesIn(s.Host, s.facts.Access.CA) }

func (s *step) observeRootDates(ctx context.Context) {
	bundle := s.serverBundle()
	if digest := steps.Digest(pki.EncodeCertificates(bundle...)); digest != s.dating.bundle {
		s.dating = datingTries{bundle: digest}
	}
	hasOldRoots := len(workloads.RootDates{}.Undated(bundle)) > 0
	if !hasOldRoots || s.view.Now.Before(s.dating.next) {
		return
	}
	notes, err := s.retirementNotes(ctx)
	s.view.HasUndatedRoots = err == nil && len(notes.Roots.Undated(bundle)) > 0
}

func (s *step) observeWorkloads(ctx context.Context) {
	loss := s.findings.Loss
	if loss.IsZero() {
		return
	}
	notes, err := s.retirementNotes(ctx)
	if err != nil {
		s.view.Workloads = &rollout.Workloads{Unreadable: err.Error()}
		return
	}
	known := rollout.Workloads{Survey: notes.Survey, IsForStep: notes.Survey.For == loss.Digest()}
	if surveyor := notes.Surveyor(s.view.Now); surveyor != s.facts.Name {
		known.Surveyor = surveyor
	}
	if known.IsForStep {
		known.Pods, known.Secrets = s.inspector(notes).Recheck(ctx, notes.Survey)
	}
	s.view.Workloads = &known
}

func (s *step) inspector(notes kube.Retirement) *kube.Inspector {
	return &kube.Inspector{Client: s.api, Loss: s.findings.Loss, Roots: notes.Roots}
}

func (s *step) Do(ctx context.Context, chore rollout.Chore) error {
	switch chore {
	case rollout.DateRoots:
		s.dateRoots(ctx)
		return nil
	case rollout.SurveyWorkloads:
		return s.surveyWorkloads(ctx)
	case rollout.WaiveWorkloads:
		return s.publishSurvey(ctx, rollout.Survey{For: s.findings.Loss.Digest(), WaivedBy: s.facts.Name})
	case rollout.RevokeCAs:
		return s.revokeCAs(ctx)
	}
	return fmt.Errorf("there is no chore %q", chore)
}

// dateRoots tries again later if anything fails. Without the dates, a retirement
// goes by the last change of ca.crt, and only waits for more pods than it must.
func (s *step) dateRoots(ctx context.Context) {
	s.dating.next = s.view.Now.Add(time.Second << min(s.dating.count, 12))
	s.dating.count++
	read, err := s.retirementNotes(ctx)
	if err != nil {
		return
	}
	notes := read.RetirementNotes
	notes.Roots, err = s.api.DateRoots(ctx, workloads.Dating{Bundle: s.serverBundle(), Known: read.Roots, Now: s.view.Now})
	if err == nil && notes.Roots != nil {
		_ = s.api.WriteRetirement(ctx, read, notes)
	}
}

func (s *step) surveyWorkloads(ctx context.Context) error {
	notes, err := s.retirementNotes(ctx)
	if err != nil {
		return err
	}
	if err := s.api.BeginSurvey(ctx, notes, s.facts.Name, s.Now()); err != nil {
		return err
	}
	return s.publishSurvey(ctx, s.inspector(notes).Survey(ctx))
}

// publishSurvey reads the notes afresh, as a survey can take minutes.
func (s *step) publishSurvey(ctx context.Context, survey rollout.Survey) error {
	read, err := s.api.ReadRetirement(ctx)
	if err != nil {
		return err
	}
	notes := read.RetirementNotes
	waivedMeanwhile := notes.Survey.For == survey.For && notes.Survey.WaivedBy != ""
	if !waivedMeanwhile {
		notes.Survey = survey
		notes.Survey.At = s.Now()
	}
	return s.api.WriteRetirement(ctx, read, notes)
}
