package syncer

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// shown is what the service has shown in one observation.
type shown struct {
	serving  Serving
	findings []served.Finding
	// keys is zero unless the API server has answered. keyFindings are among findings too.
	keys        served.Keys
	keyFindings []served.Finding
}

// keysAnswer is an API server's last answer, which spares it a token at each observation.
type keysAnswer struct {
	keys    served.Keys
	startID string
	askedAt time.Time
	// uptime is the service's at that time.
	uptime time.Duration
}

// observeArguments comes before the leaves are read. No restart renews a
// certificate of the user's, so a listener that serves one must not cause one.
func (s *step) observeArguments() error {
	var err error
	if s.shown.serving, err = s.serving(s.machine, s.facts); err != nil {
		return err
	}
	s.shown.findings = s.shown.serving.Findings()
	s.facts.Leaves = slices.Clone(s.facts.Leaves)
	for _, listener := range s.shown.serving.Listeners {
		replaces := func(finding served.Finding) bool { return finding.Part == listener.Part }
		isUsers := slices.Contains(s.UserManaged, listener.Part) || slices.ContainsFunc(s.shown.findings, replaces)
		for i, leaf := range s.facts.Leaves {
			if isUsers && leaf.Address == listener.Address {
				s.facts.Leaves[i].Cached = false
			}
		}
	}
	return nil
}

// observeServed asks a service that is ready which certificates and keys it uses.
func (s *step) observeServed(ctx context.Context) {
	if s.view.Health != rollout.Ready {
		return
	}
	for _, listener := range s.shown.serving.Listeners {
		s.shown.findings = append(s.shown.findings, s.observeListener(ctx, listener)...)
	}
	if s.shown.serving.SigningKey == "" {
		return
	}
	if err := s.observeKeys(ctx); err != nil {
		text := fmt.Sprintf("the key that signs tokens is unchecked: %v", err)
		s.shown.keyFindings = []served.Finding{{Kind: served.Unchecked, Part: served.ServiceKeys, Text: text}}
	}
	s.shown.findings = append(s.shown.findings, s.shown.keyFindings...)
}

func (s *step) observeListener(ctx context.Context, listener Listener) []served.Finding {
	handshake := served.Handshake{
		Listener: listener.Name + " at " + listener.Address,
		Part:     listener.Part,
		Bundle:   certificatesIn(s.Host, listener.CA),
	}
	if onDisk := certificatesIn(s.Host, listener.Certificate); len(onDisk) > 0 {
		handshake.OnDisk = onDisk[0]
	}
	handshake.Leaf, handshake.Err = listener.shows(ctx, s.Host)
	if listener.Optional && errors.Is(handshake.Err, syscall.ECONNREFUSED) {
		return nil
	}
	return handshake.Findings(s.view.Now)
}

func (s *step) observeKeys(ctx context.Context) error {
	disk, err := s.keysOnDisk()
	if err != nil {
		return err
	}
	last := s.lastKeys
	agreed := len(last.keys.Findings(disk)) == 0
	isRecent := s.view.Now.Sub(last.askedAt).Abs() < served.KeysGoodFor(agreed, last.uptime)
	if last.startID != s.view.StartID || !isRecent {
		keys, err := s.askForKeys(ctx)
		if err != nil {
			return err
		}
		s.lastKeys = keysAnswer{keys: keys, startID: s.view.StartID, askedAt: s.view.Now, uptime: s.uptime()}
	}
	s.shown.keys = s.lastKeys.keys
	s.shown.keyFindings = s.shown.keys.Findings(disk)
	return nil
}

// askForKeys asks this node's own API server, and never a peer's.
func (s *step) askForKeys(ctx context.Context) (served.Keys, error) {
	api := s.api.At(s.facts.APIs[0])
	trusted, err := api.TrustedKeyIDs(ctx)
	if err != nil {
		return served.Keys{}, err
	}
	signer, err := api.SigningKeyID(ctx)
	return served.Keys{Signer: signer, Trusted: trusted}, err
}

func (s *step) keysOnDisk() (served.Keys, error) {
	signing, err := s.keyIDsIn(s.shown.serving.SigningKey)
	if err != nil {
		return served.Keys{}, err
	}
	trusted, err := s.keyIDsIn(s.shown.serving.TrustedKeys)
	return served.Keys{Signer: signing[0], Trusted: trusted}, err
}

// keyIDsIn returns at least one id, or an error.
func (s *step) keyIDsIn(name string) ([]string, error) {
	text, err := s.Host.Read(name)
	if err != nil {
		return nil, err
	}
	keys, err := pki.ParsePublicKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var ids []string
	for _, key := range keys {
		ids = append(ids, keyID(key))
	}
	return ids, nil
}

func keyID(key crypto.PublicKey) string {
	id, _ := pki.KeyID(key) // a key that was parsed can be encoded
	return id
}

// uptime is very long for a service whose start has left no mark.
func (s *step) uptime() time.Duration {
	started, _ := time.Parse(time.RFC3339Nano, s.view.StartID)
	return s.view.Now.Sub(started)
}

// judgeServed adds what is served to status, and returns the verdict with that counted.
func (s *step) judgeServed(status *report.Node, verdict rollout.Verdict) rollout.Verdict {
	for i, item := range status.Identity {
		if item.Name == string(identity.KindServiceKeys) {
			s.describeServedKeys(&status.Identity[i])
		}
	}
	judgement := served.Node{Verdict: verdict, Findings: s.shown.findings, UserManaged: s.UserManaged, Uptime: s.uptime()}.Judge()
	if judgement.Reason != "" {
		status.Next = judgement.Reason
	}
	status.State = judgement.Verdict.String()
	status.Warnings = append(status.Warnings, judgement.Warnings...)
	return judgement.Verdict
}

// publishUnserved adds to a server's report what keeps its service from being settled,
// so that no peer calls the cluster settled meanwhile.
func (s *step) publishUnserved(published *rollout.Report) {
	if published == nil || s.facts.IsAgent || published.Unserved != "" {
		return
	}
	node := served.Node{Verdict: rollout.Settled, Findings: s.shown.findings, UserManaged: s.UserManaged, Uptime: s.uptime()}
	published.Unserved = node.Judge().Reason
}

func (s *step) describeServedKeys(item *report.Item) {
	asked := s.shown.keys.Signer != "" || len(s.shown.keyFindings) > 0
	knownToDiffer := item.Served != "" && item.Served != item.Disk
	if !asked || knownToDiffer {
		return
	}
	switch {
	case len(s.shown.keyFindings) == 0:
		item.Served = item.Disk
	case s.shown.keys.Signer == "":
		item.Served = "unchecked"
	default:
		item.Served = s.describeOtherKeys()
		if !slices.Contains(s.UserManaged, served.ServiceKeys) {
			item.Lag = max(1, item.Lag)
		}
	}
}

// describeOtherKeys names the generation that signs, where the keys in use are not those on disk.
func (s *step) describeOtherKeys() string {
	stored := s.stored.ServiceKeys
	trusted, _ := stored.Trusted() // verified when it was read
	signer := slices.IndexFunc(trusted, func(key crypto.PublicKey) bool { return keyID(key) == s.shown.keys.Signer })
	if signer < 0 {
		return "other"
	}
	return strconv.Itoa(stored.GenerationOf(trusted[signer])) + ", other trust"
}
