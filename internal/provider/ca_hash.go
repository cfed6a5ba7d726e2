package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/function"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// caHashFunction gives the hash that k3s puts in a join token.
// See hashCA in k3s-io/k3s, pkg/clientaccess/token.go.
type caHashFunction struct{}

func (caHashFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "ca_hash"
}

func (caHashFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "The hash in a K10 token, for a server CA file",
		MarkdownDescription: "Computes the hash as k3s does. For a bundle, it is the SHA-256 of the root that the first certificate chains to. " +
			"For a single certificate, or a bundle that does not verify at the present time, it is the SHA-256 of the file's exact bytes, so white space and line endings count.",
		Parameters: []function.Parameter{function.StringParameter{Name: "pem", MarkdownDescription: "The content of `server-ca.crt`, unaltered."}},
		Return:     function.StringReturn{},
	}
}

func (caHashFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var file string
	resp.Error = req.Arguments.Get(ctx, &file)
	if resp.Error != nil {
		return
	}
	if len(file) > pki.MaxPEMSize {
		message := fmt.Sprintf("the text is %d bytes and the limit is %d; pass the content of server-ca.crt alone", len(file), pki.MaxPEMSize)
		resp.Error = function.NewArgumentFuncError(0, message)
		return
	}
	hash, err := pki.CAHash(file, time.Now())
	if err != nil {
		resp.Error = function.NewArgumentFuncError(0, err.Error()+"; pass the content of server-ca.crt, not its path or its base64")
		return
	}
	resp.Error = resp.Result.Set(ctx, hash)
}
