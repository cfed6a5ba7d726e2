package moto

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"net/http"
)

// DoKMS is [Proxy.Do] for KMS, in the given region.
func (p *Proxy) DoKMS(region, action string, params map[string]any) map[string]any {
	p.t.Helper()
	out := p.forward(parse(http.MethodPost, "/", http.Header{
		"Authorization": {"AWS4-HMAC-SHA256 Credential=console/20200101/" + region + "/kms/aws4_request, SignedHeaders=host, Signature=0"},
		"Content-Type":  {contentType},
		"X-Amz-Target":  {"TrentService." + action},
	}, encode(params)))
	if out.status != http.StatusOK {
		p.t.Fatalf("%s on moto: status %d: %s", action, out.status, out.body)
	}
	return out.fields()
}

// SigningKey makes a KMS key of a type such as "ECC_NIST_P256", and returns its ARN and public half.
func (p *Proxy) SigningKey(region, spec string) (string, crypto.PublicKey) {
	p.t.Helper()
	metadata, _ := p.DoKMS(region, "CreateKey", map[string]any{"KeyUsage": "SIGN_VERIFY", "KeySpec": spec})["KeyMetadata"].(map[string]any)
	arn := text(metadata["Arn"])
	der, err := base64.StdEncoding.DecodeString(text(p.DoKMS(region, "GetPublicKey", map[string]any{"KeyId": arn})["PublicKey"]))
	if err != nil {
		p.t.Fatal(err)
	}
	key, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		p.t.Fatal(err)
	}
	return arn, key
}
