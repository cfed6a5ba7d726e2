package ec2

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

const maxAnswer = 16 << 20

// service is one that speaks AWS's query protocol.
type service struct {
	name, version string
	// endpointVariable is the one that AWS's own tools read.
	endpointVariable string
}

var (
	compute     = service{name: "ec2", version: "2016-11-15", endpointVariable: "AWS_ENDPOINT_URL_EC2"}
	autoscaling = service{name: "autoscaling", version: "2011-01-01", endpointVariable: "AWS_ENDPOINT_URL_AUTO_SCALING"}
)

// call makes one try, in the instance's own region, and decodes the answer's XML.
func (i *Instance) call(ctx context.Context, s service, action string, parameters url.Values, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	parameters.Set("Action", action)
	parameters.Set("Version", s.version)
	request, err := i.signedRequest(ctx, s, parameters.Encode())
	if err == nil {
		err = i.send(request, into)
	}
	if err != nil {
		return fmt.Errorf("%s:%s: %w", s.name, action, err)
	}
	return nil
}

func (i *Instance) signedRequest(ctx context.Context, s service, body string) (*http.Request, error) {
	region, err := i.read(ctx, "placement/region")
	if err != nil {
		return nil, err
	}
	endpoint, err := i.endpoint(ctx, s, region)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(endpoint, "/")+"/", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("User-Agent", "k3spki")
	credentials, err := i.config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(body))
	return request, v4.NewSigner().SignHTTP(ctx, credentials, request, hex.EncodeToString(digest[:]), s.name, region, time.Now())
}

func (i *Instance) endpoint(ctx context.Context, s service, region string) (string, error) {
	if given := cmp.Or(os.Getenv(s.endpointVariable), aws.ToString(i.config.BaseEndpoint)); given != "" {
		return given, nil
	}
	domain, err := i.read(ctx, "services/domain")
	return "https://" + s.name + "." + region + "." + domain, err
}

func (i *Instance) send(request *http.Request, into any) error {
	if i.config.HTTPClient == nil {
		i.config.HTTPClient = awshttp.NewBuildableClient()
	}
	response, err := i.config.HTTPClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := xml.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode == http.StatusOK {
		return decoder.Decode(into)
	}
	// The two services nest an error differently. Its message is left out, as it can quote the request.
	var failure struct {
		OfEC2         string `xml:"Errors>Error>Code"`
		OfAutoscaling string `xml:"Error>Code"`
	}
	_ = decoder.Decode(&failure) // the status alone will do
	return fmt.Errorf("AWS answers %d %.80s", response.StatusCode, cmp.Or(failure.OfEC2, failure.OfAutoscaling))
}
