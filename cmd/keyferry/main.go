// Command keyferry gets Kubernetes Secrets and ConfigMaps to wherever they are needed.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"keyferry.dev/keyferry/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
