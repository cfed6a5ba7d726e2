package provider

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/function"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// k0sRoles accepts both k3spki's names for the roles and k0s's.
var k0sRoles = map[string]identity.Role{
	"server":     identity.RoleServer,
	"controller": identity.RoleServer,
	"agent":      identity.RoleAgent,
	"worker":     identity.RoleAgent,
}

// The positions of the functions' arguments, by which an error points at one.
const (
	k0sTokenPosition = 1
	k0sURLPosition   = 2
	k0sCAPosition    = 3
)

// k0sTokenParameters are the first two parameters of both functions.
func k0sTokenParameters() []function.Parameter {
	return []function.Parameter{
		function.StringParameter{
			Name:                "role",
			MarkdownDescription: "`server` or `controller`, or else `agent` or `worker`.",
			Validators:          []function.StringParameterValidator{stringvalidator.OneOf("server", "controller", "agent", "worker")},
		},
		function.StringParameter{
			Name:                "token",
			MarkdownDescription: "The `token` of the `k3spki_server_token` for a controller, or of the `k3spki_agent_token` for a worker.",
		},
	}
}

func k0sToken(role, password string) (k0s.Token, *function.FuncError) {
	if err := identity.ValidatePassword(pki.NewSecret(password)); err != nil {
		return k0s.Token{}, function.NewArgumentFuncError(k0sTokenPosition,
			"this is not the token attribute of a k3spki_server_token or k3spki_agent_token; pass that, and not secure_token")
	}
	return k0s.DeriveToken(k0sRoles[role], pki.NewSecret(password)), nil
}

type k0sJoinTokenFunction struct{}

func (k0sJoinTokenFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "k0s_join_token"
}

func (k0sJoinTokenFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "A k0s join token, for a node that does not run k3spki",
		MarkdownDescription: "Returns the text that k0s's `--token-file` takes, the same that `k3spki install --join` writes. It is sensitive or ephemeral whenever `token` is. " +
			"A controller's token downloads the CA keys, so keep it out of user data.",
		Parameters: append(k0sTokenParameters(),
			function.StringParameter{
				Name: "url",
				MarkdownDescription: "The controllers' address. If it has no port, or port 6443 or 9443, the role's own port is used: " +
					"9443 for a controller and 6443 for a worker.",
			},
			function.StringParameter{
				Name:                "ca",
				MarkdownDescription: "The CA's `certificate_authority_data`, or the content of `ca.crt`.",
			},
		),
		Return: function.StringReturn{},
	}
}

func (k0sJoinTokenFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var role, password, address, ca string
	resp.Error = req.Arguments.Get(ctx, &role, &password, &address, &ca)
	if resp.Error != nil {
		return
	}
	text, funcErr := k0sJoinToken(role, password, address, ca)
	if funcErr != nil {
		resp.Error = funcErr
		return
	}
	resp.Error = resp.Result.Set(ctx, text.Reveal())
}

func k0sJoinToken(role, password, address, ca string) (pki.Secret, *function.FuncError) {
	token, funcErr := k0sToken(role, password)
	if funcErr != nil {
		return pki.Secret{}, funcErr
	}
	server, err := k0s.JoinURL(token.Role, address)
	if err != nil {
		return pki.Secret{}, function.NewArgumentFuncError(k0sURLPosition, err.Error())
	}
	certificate, ok := singleCA(ca)
	if !ok {
		return pki.Secret{}, function.NewArgumentFuncError(k0sCAPosition,
			`this is not one CA certificate; pass the certificate_authority_data of a k3spki_cluster_ca with distribution = "k0s"`)
	}
	text, err := token.JoinToken(server, certificate)
	if err != nil {
		return pki.Secret{}, function.NewFuncError(err.Error())
	}
	return text, nil
}

// singleCA returns the one CA certificate in text, which is PEM or PEM in base64.
// It drops everything else, so that no key can end up in a token.
func singleCA(text string) (pem string, ok bool) {
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil {
		text = string(decoded)
	}
	cleaned, _ := pki.CleanPEM(text)
	certs, _ := pki.ParseCertificates(cleaned)
	if len(certs) != 1 || !certs[0].IsCA {
		return "", false
	}
	return pki.EncodeCertificates(certs...), true
}

type k0sTokenManifestFunction struct{}

func (k0sTokenManifestFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "k0s_token_manifest"
}

func (k0sTokenManifestFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "The Secret that makes a k0s cluster accept a join token",
		MarkdownDescription: "Returns the YAML for a file under `/var/lib/k0s/manifests/k3spki/` on every controller. It is needed only where controllers do not run `k3spki install`, " +
			"and is sensitive or ephemeral whenever `token` is.",
		Parameters: k0sTokenParameters(),
		Return:     function.StringReturn{},
	}
}

func (k0sTokenManifestFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var role, password string
	resp.Error = req.Arguments.Get(ctx, &role, &password)
	if resp.Error != nil {
		return
	}
	token, funcErr := k0sToken(role, password)
	if funcErr != nil {
		resp.Error = funcErr
		return
	}
	resp.Error = resp.Result.Set(ctx, token.Manifest().Reveal())
}
