package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// serverFlags name a running server to import.
type serverFlags struct{ url, tokenFile, caFile string }

func (f *serverFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "server", "", "the `URL` that nodes join, to import k3s or RKE2 over its API")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` with the server's token, or - for standard input")
	flags.StringVar(&f.caFile, "ca-file", "", "a `file` with the server CA, if the token has no hash")
}

// readImport reads the records from the server that the flags name, or else from the disk.
func (a *app) readImport(cmd *cobra.Command, profile state.Profile, distribution identity.Distribution, server serverFlags) ([]identity.Primary, error) {
	// The variable alone asks for nothing, as it may be set for kubeconfig.
	fromDisk := server == serverFlags{url: a.env.Get("K3SPKI_SERVER")}
	if fromDisk {
		imported, err := a.ReadImport(profile, distribution, time.Now())
		if err == nil {
			a.WarnOfForeignArguments(cmd.Context(), profile, distribution)
		}
		return imported, err
	}
	if server.url == "" || server.tokenFile == "" {
		return nil, node.Usagef("an import over the API needs both --server and --token-file")
	}
	token, err := readInput(server.tokenFile, cmd.InOrStdin())
	if err != nil {
		return nil, fmt.Errorf("--token-file: %w", err)
	}
	cas, err := readCAFile(server.caFile, cmd.InOrStdin())
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	return a.ReadServerImport(cmd.Context(), node.ServerImport{
		URL:          server.url,
		TokenFile:    pki.NewSecret(token),
		CAs:          cas,
		Distribution: distribution,
		Cluster:      profile.Cluster,
		Now:          time.Now(),
	})
}

// readCAFile returns nil if name is empty.
func readCAFile(name string, stdin io.Reader) ([]*x509.Certificate, error) {
	if name == "" {
		return nil, nil
	}
	text, err := readInput(name, stdin)
	if err != nil {
		return nil, err
	}
	clean, err := pki.CleanPEM(text)
	if errors.Is(err, pki.ErrNoPEM) {
		return nil, errors.New("it holds no PEM block; give a server's server/tls/server-ca.crt, and convert DER to PEM with openssl")
	}
	if err != nil {
		return nil, err
	}
	return pki.ParseCertificates(clean)
}

// readInput reads a small file or a pipe, or stdin for "-".
func readInput(name string, stdin io.Reader) (string, error) {
	source := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", withoutPath(err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, pki.MaxPEMSize+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if len(data) > pki.MaxPEMSize {
		return "", errors.New("it is larger than any token or CA file; check the path")
	}
	return string(data), nil
}

// withoutPath drops a file's name from err, in case someone gave the token in its place.
func withoutPath(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("%w; give the path of a file that this user can read", err)
}
