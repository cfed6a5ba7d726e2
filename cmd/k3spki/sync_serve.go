package main

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
)

func (s *syncCommand) checkAddresses() error {
	if s.metricsAddress != "" && !isHostPort(s.metricsAddress) {
		return node.Usagef("--metrics-address takes HOST:PORT or :PORT, such as :9478, not %.80q", s.metricsAddress)
	}
	if s.healthAddress != "" && !isHostPort(s.healthAddress) {
		return node.Usagef("--health-address takes HOST:PORT or :PORT, such as :9479, not %.80q", s.healthAddress)
	}
	return nil
}

// serve starts the metrics and the health check, where they were asked for.
func (s *syncCommand) serve(ctx context.Context, watcher *loop.Loop, options node.SyncOptions) error {
	routes := map[string]*http.ServeMux{}
	listen := func(what, address, pattern string, handler http.Handler) error {
		address = withoutAnyHost(address)
		if mux, listens := routes[address]; listens {
			mux.Handle(pattern, handler)
			return nil
		}
		mux := http.NewServeMux()
		mux.Handle(pattern, handler)
		routes[address] = mux
		bound, err := loop.Serve(ctx, address, mux)
		if err != nil {
			return fmt.Errorf("serving %s: %w; give another --%[1]s-address", what, err)
		}
		s.Log.Info("serving "+what, "address", bound.String())
		return nil
	}
	if s.metricsAddress != "" {
		watcher.Metrics = new(loop.Metrics)
		if err := listen("metrics", s.metricsAddress, "GET /metrics", watcher.Metrics.Handler()); err != nil {
			return err
		}
	}
	if s.healthAddress == "" {
		return nil
	}
	return listen("health", s.healthAddress, "GET /healthz", s.HealthHandler(ctx, options))
}

// withoutAnyHost writes "0.0.0.0:80" and "[::]:80" as ":80", which means the same to Go.
func withoutAnyHost(address string) string {
	host, port, _ := net.SplitHostPort(address) // checkAddresses has passed it
	if net.ParseIP(host).IsUnspecified() {
		return ":" + port
	}
	return address
}
