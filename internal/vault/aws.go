package vault

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
)

const (
	getCallerIdentity = "Action=GetCallerIdentity&Version=2011-06-15"
	// globalRegion signs for STS's global endpoint, which Vault asks by default.
	globalRegion = "us-east-1"
)

// awsCredentials signs a call to STS and does not send it. Vault sends it, and
// learns from the answer who signed.
func (c *Client) awsCredentials(ctx context.Context) (map[string]string, error) {
	settings := c.config.Settings
	region := cmp.Or(settings.AWSRegion, globalRegion)
	credentials, err := findAWSCredentials(ctx, c.config.AWSProfile, region)
	if err != nil {
		return nil, fmt.Errorf("%w: the AWS login to Vault has no credentials: %w; give the machine a role", ErrDenied, err)
	}
	parameters := sts.EndpointParameters{Region: &region, UseGlobalEndpoint: aws.Bool(settings.AWSRegion == "")}
	endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, parameters)
	if err != nil {
		return nil, fmt.Errorf("aws_region: %w", err)
	}
	endpoint.URI.Path = "/"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URI.String(), strings.NewReader(getCallerIdentity))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
	if settings.AWSServerID != "" {
		request.Header.Set("X-Vault-AWS-IAM-Server-ID", settings.AWSServerID)
	}
	digest := sha256.Sum256([]byte(getCallerIdentity))
	err = v4.NewSigner().SignHTTP(ctx, credentials, request, hex.EncodeToString(digest[:]), "sts", region, time.Now())
	if err != nil {
		return nil, fmt.Errorf("signing the AWS login: %w", err)
	}
	headers, err := json.Marshal(request.Header)
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	return map[string]string{
		"role":                    settings.AWSRole,
		"iam_http_request_method": request.Method,
		"iam_request_url":         encode([]byte(request.URL.String())),
		"iam_request_body":        encode([]byte(getCallerIdentity)),
		"iam_request_headers":     encode(headers),
	}, nil
}

func findAWSCredentials(ctx context.Context, profile, defaultRegion string) (aws.Credentials, error) {
	loaded, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(profile),
		config.WithDefaultRegion(defaultRegion),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return aws.Credentials{}, err
	}
	return loaded.Credentials.Retrieve(ctx)
}
