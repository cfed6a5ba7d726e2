// Package ec2 is what a node asks of AWS about machines: its own instance's
// metadata, its autoscaling group's lifecycle hook, and other instances' states.
//
// The four API calls are made here, with the SDK's credentials and signer. The
// SDK's EC2 client has over seven hundred operations, and the node program must stay small.
package ec2

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
)

const maxMetadata = 256

// callTimeout is short, since a step of sync may be waiting.
const callTimeout = 10 * time.Second

// Instance is the machine that this program runs on. The zero Instance is ready
// for use by one goroutine. It takes neither the store's profile nor its role.
type Instance struct {
	config   aws.Config
	metadata *imds.Client
}

func (i *Instance) connect(ctx context.Context) error {
	if i.metadata != nil {
		return nil
	}
	var err error
	i.config, err = config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}), config.WithDefaultsMode(aws.DefaultsModeStandard))
	if err != nil {
		return fmt.Errorf("loading the AWS configuration: %w", err)
	}
	i.metadata = imds.NewFromConfig(i.config)
	return nil
}

func (i *Instance) read(ctx context.Context, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := i.connect(ctx); err != nil {
		return "", err
	}
	out, err := i.metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err != nil {
		return "", fmt.Errorf("reading %s from instance metadata: %w", path, err)
	}
	defer out.Content.Close()
	text, err := io.ReadAll(io.LimitReader(out.Content, maxMetadata))
	return strings.TrimSpace(string(text)), err
}

// ID returns the instance's id.
func (i *Instance) ID(ctx context.Context) (string, error) {
	id, err := i.read(ctx, "instance-id")
	if err == nil && (id == "" || IDIn(id) != id) {
		return "", fmt.Errorf("instance metadata gives %.40q, which is no instance id", id)
	}
	return id, err
}

// IsEnding reports whether the instance's autoscaling group has begun to terminate it.
func (i *Instance) IsEnding(ctx context.Context) (bool, error) {
	target, err := i.read(ctx, "autoscaling/target-lifecycle-state")
	return target == "Terminated", err
}

// leadingID also takes the suffixes of k3s's with-node-id and of EC2's resource-based host names.
var leadingID = regexp.MustCompile(`^(i-[0-9a-f]{17})(?:$|[.-])`)

// IDIn returns the instance that a Node is named after, or "".
func IDIn(nodeName string) string {
	match := leadingID.FindStringSubmatch(nodeName)
	if match == nil {
		return ""
	}
	return match[1]
}
