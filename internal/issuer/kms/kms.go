// Package kms signs CAs with an asymmetric key that stays in AWS KMS. It needs
// kms:GetPublicKey, and kms:Sign to sign.
package kms

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awskms "github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/smithy-go"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
)

// callTimeout bounds a call with its retries.
const callTimeout = time.Minute

var keyIDPattern = regexp.MustCompile(`^[\w:/-]+$`)

// Config names a key and says how to reach AWS. Whatever is empty comes from AWS's
// usual variables and files, and so does the endpoint (AWS_ENDPOINT_URL_KMS).
type Config struct {
	// KeyID is the key's id, alias or ARN. An ARN's region wins over Region.
	KeyID      string
	Region     string
	Profile    string
	AssumeRole *secretsmanager.AssumeRole
}

// Issuer is a pki.Issuer on one KMS key.
type Issuer struct {
	config Config
	// keyRegion is empty unless the key is named by an ARN.
	keyRegion string

	// mu guards client, which is nil until the first call.
	mu     sync.Mutex
	client *awskms.Client
}

var _ pki.Issuer = (*Issuer)(nil)

// New checks c. It reads no file and makes no call.
func New(c Config) (*Issuer, error) {
	if !keyIDPattern.MatchString(c.KeyID) {
		return nil, errors.New("a key is named by its id, its ARN, or an alias such as alias/issuing-ca, with no spaces or line breaks")
	}
	if !arn.IsARN(c.KeyID) {
		return &Issuer{config: c}, nil
	}
	parsed, err := arn.Parse(c.KeyID)
	if err != nil || parsed.Service != "kms" || parsed.Region == "" {
		return nil, errors.New("the ARN is not that of a KMS key or alias, which starts like arn:aws:kms:REGION:ACCOUNT:key/")
	}
	return &Issuer{config: c, keyRegion: parsed.Region}, nil
}

func (i *Issuer) String() string { return fmt.Sprintf("the KMS key %q", i.config.KeyID) }

func (i *Issuer) connect(ctx context.Context) (*awskms.Client, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.client != nil {
		return i.client, nil
	}
	access := secretsmanager.Config{Region: i.config.Region, Profile: i.config.Profile, AssumeRole: i.config.AssumeRole}
	cfg, err := secretsmanager.AWSConfig(ctx, access, i.keyRegion)
	if errors.Is(err, secretsmanager.ErrNoRegion) {
		return nil, fmt.Errorf("%w; name the key by its ARN, or set the provider's region", err)
	}
	if err != nil {
		return nil, err
	}
	i.client = awskms.NewFromConfig(cfg, func(o *awskms.Options) {
		o.Region = cmp.Or(i.keyRegion, o.Region)
		o.Retryer = retry.NewStandard()
	})
	return i.client, nil
}

// PublicKey implements pki.Issuer.
func (i *Issuer) PublicKey(ctx context.Context) (crypto.PublicKey, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := i.connect(ctx)
	if err != nil {
		return nil, err
	}
	out, err := client.GetPublicKey(ctx, &awskms.GetPublicKeyInput{KeyId: &i.config.KeyID})
	if err != nil {
		return nil, explain(err, "kms:GetPublicKey", client.Options().Region)
	}
	if out.KeyUsage != types.KeyUsageTypeSignVerify {
		return nil, fmt.Errorf("the key is for %s; %s", out.KeyUsage, useSigningKey)
	}
	key, err := x509.ParsePKIXPublicKey(out.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("the key is of type %s, which Kubernetes cannot use; choose an RSA or ECC_NIST key", out.KeySpec)
	}
	return key, nil
}

// SignCA implements pki.Issuer. The certificate is put together here, and KMS signs its bytes.
func (i *Issuer) SignCA(ctx context.Context, order pki.Order) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := i.connect(ctx)
	if err != nil {
		return nil, err
	}
	sign := func(message []byte, algorithm types.SigningAlgorithmSpec) ([]byte, error) {
		input := &awskms.SignInput{KeyId: &i.config.KeyID, Message: message, MessageType: types.MessageTypeRaw, SigningAlgorithm: algorithm}
		out, err := client.Sign(ctx, input)
		if err != nil {
			return nil, explain(err, "kms:Sign", client.Options().Region)
		}
		return out.Signature, nil
	}
	return order.SignWith(messageSigner{public: order.Chain[0].PublicKey, sign: sign})
}

const useSigningKey = "choose an asymmetric key whose usage is SIGN_VERIFY"

// explain adds the way out to the error of a call.
func explain(err error, action, region string) error {
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return fmt.Errorf("%w; check the AWS credentials, the network and any AWS_ENDPOINT_URL_KMS", err)
	}
	var advice string
	switch answer.ErrorCode() {
	case "AccessDeniedException":
		advice = fmt.Sprintf("allow %s in the key's policy and in the caller's", action)
	case "NotFoundException":
		advice = fmt.Sprintf("check kms_key_id, and give an ARN if the key is in another account or outside %s", region)
	case "DisabledException", "KMSInvalidStateException":
		advice = "enable the key, or cancel its deletion"
	case "InvalidKeyUsageException", "UnsupportedOperationException":
		advice = useSigningKey
	case "ThrottlingException", "KMSInternalException", "KeyUnavailableException", "DependencyTimeoutException":
		advice = "try again later"
	default:
		advice = "check the AWS credentials and the key"
	}
	return fmt.Errorf("%w; %s", err, advice)
}
