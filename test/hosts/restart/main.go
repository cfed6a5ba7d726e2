// Command restart restarts one service as sync does, so that a test needs no cluster for that.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := service.Restarter{Host: host.New(""), Timeout: 3 * time.Minute}.Restart(ctx, os.Args[1])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
