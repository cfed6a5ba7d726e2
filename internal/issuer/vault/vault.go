// Package vault signs CAs with the default issuer of a PKI secrets engine in Vault.
// Signing needs "update" on MOUNT/root/sign-intermediate. Reading the public key
// needs no token.
package vault

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// defaultBackdate is how far in the past Vault starts a certificate by itself.
const defaultBackdate = 30 * time.Second

// Issuer is a pki.Issuer on one mount.
type Issuer struct {
	mount string
	// client is made on first use, so that a run that signs nothing needs no address.
	client func() (*api.Client, error)
}

var _ pki.Issuer = (*Issuer)(nil)

// New takes an address of the form MOUNT or MOUNT?SETTINGS, whose settings take the
// place of those in config. It reads no file and makes no call.
func New(address string, config api.Config) (*Issuer, error) {
	mount, query, hasSettings := strings.Cut(address, "?")
	// Vault itself prints a mount with a slash at the end.
	mount = strings.Trim(mount, "/")
	if err := api.CheckMount(mount); err != nil {
		return nil, err
	}
	if hasSettings {
		settings, err := api.ParseQuery(query)
		if err != nil {
			return nil, err
		}
		config.Settings = settings
	}
	return &Issuer{mount: mount, client: sync.OnceValues(func() (*api.Client, error) { return api.New(config) })}, nil
}

func (i *Issuer) String() string { return fmt.Sprintf("the Vault mount %q", i.mount) }

// PublicKey implements pki.Issuer.
func (i *Issuer) PublicKey(ctx context.Context) (crypto.PublicKey, error) {
	cert, err := i.certificate(ctx, api.Request{Method: http.MethodGet, Path: i.mount + "/cert/ca", Anonymous: true})
	if isRefusal(err) || errors.Is(err, errNoCertificate) {
		// Without a token, Vault answers 403 for any path that is not a public one.
		return nil, fmt.Errorf("%w; check that a PKI engine is mounted there, in this namespace, and that it has a default issuer", err)
	}
	if err != nil {
		return nil, err
	}
	return cert.PublicKey, nil
}

// SignCA implements pki.Issuer.
func (i *Issuer) SignCA(ctx context.Context, order pki.Order) (*x509.Certificate, error) {
	path := i.mount + "/root/sign-intermediate"
	cert, err := i.certificate(ctx, api.Request{Method: http.MethodPost, Path: path, Body: signingFields(order, time.Now())})
	if errors.Is(err, api.ErrDenied) {
		return nil, fmt.Errorf("%w (signing takes \"update\" on %q)", err, path)
	}
	if isRefusal(err) {
		return nil, fmt.Errorf("%w; check that the mount's default issuer has its key and may issue certificates", err)
	}
	return cert, err
}

// signingFields gives the end as a ttl and not as a date, so that the mount's limit applies.
func signingFields(order pki.Order, now time.Time) map[string]any {
	chainStart, chainEnd := pki.Window(order.Chain)
	// The ttl runs on Vault's clock, and must not carry the CA past its chain.
	ttl := min(order.End.Sub(now), chainEnd.Sub(now)-time.Minute)
	// Vault refuses a start before the issuer's. Half its age leaves room for the clocks to differ.
	backdate := min(pki.Backdate, now.Sub(chainStart)/2)
	return map[string]any{
		"csr": order.RequestPEM(),
		// Without this, Vault adds the name as a subject alternative name.
		"use_csr_values":      true,
		"ttl":                 seconds(max(ttl, time.Second)),
		"not_before_duration": seconds(max(backdate, defaultBackdate)),
	}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%ds", int64(d/time.Second)) }

var errNoCertificate = errors.New("the reply holds no usable certificate")

// certificate makes a call that answers with a certificate.
func (i *Issuer) certificate(ctx context.Context, request api.Request) (*x509.Certificate, error) {
	client, err := i.client()
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data struct{ Certificate string }
	}
	if err := client.Do(ctx, request, &reply); err != nil {
		return nil, err
	}
	certs, err := pki.ParseCertificates(reply.Data.Certificate)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCertificate, err)
	}
	return certs[0], nil
}

// isRefusal reports whether Vault is up and has turned the request down.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*api.StatusError](err)
	return ok && status.FromVault && !errors.Is(err, api.ErrUnavailable)
}
