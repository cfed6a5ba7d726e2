package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/agent"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/config"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/server"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

func main() { machine.Main(run) }

func run(ctx context.Context, argv []string) error {
	args := argv[1:]
	is := func(words ...string) bool { return len(args) >= len(words) && slices.Equal(args[:len(words)], words) }
	if is("--version") || is("-v") {
		name, version := config.Identify(argv[0], os.Getenv)
		_, err := fmt.Printf("%s version %s (stand-in)\ngo version %s\n", name, version, runtime.Version())
		return err
	}
	p, err := config.NewProgram(argv[0], os.Getenv)
	if err != nil {
		return err
	}
	switch {
	case is("server"), is("agent"):
		machine.HideArguments()
		node, err := config.Load(ctx, p, is("server"), args[1:])
		if err != nil {
			return err
		}
		if node.IsServer {
			return server.Run(ctx, node)
		}
		return agent.Run(ctx, node)
	case is("etcd-snapshot", "save"):
		node, err := config.Load(ctx, p, true, args[2:])
		if err != nil {
			return err
		}
		return server.SaveSnapshot(ctx, node)
	case is("certificate", "rotate"):
		return rotateLeaves(p, args[2:])
	case is("certificate", "rotate-ca") && p.RotatesCA():
		return rotateCA(ctx, p, args[2:])
	case is("token", "rotate") && p.RotatesToken():
		return rotateToken(ctx, p, args[2:])
	}
	return errors.New("no such command: the stand-in has server, agent, etcd-snapshot save, certificate rotate, certificate rotate-ca and token rotate")
}
