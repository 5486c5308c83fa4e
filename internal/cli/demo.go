package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/demo"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const anyLocalPort = "127.0.0.1:0"

func demoCommand() *cobra.Command {
	var keepServing bool
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Show recency reports, staleness and a watch on a simulated compute grid",
		Example: "  hitherto demo\n  hitherto demo --serve",
		Args:    cobra.NoArgs,
		RunE: interruptibleAction(func(ctx context.Context, _ []string) error {
			dir, err := os.MkdirTemp("", "hitherto-demo-")
			if err != nil {
				return err
			}
			address := anyLocalPort
			if keepServing {
				address = defaultAddress
			}
			return errors.Join(runDemo(ctx, dir, address, demo.Options{Out: os.Stdout, KeepRunning: keepServing}),
				os.RemoveAll(dir))
		}),
	}
	cmd.Flags().BoolVar(&keepServing, "serve", false,
		"then keep the grid running, with its server and the console at http://"+defaultAddress)
	return cmd
}

// runDemo starts a server, and fills in the rest of the options.
func runDemo(ctx context.Context, dir, address string, options demo.Options) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	database, err := db.Open(ctx, filepath.Join(dir, "data"), db.Options{Store: storage.Options{Log: log}})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	// The relays outlast the server, which would warn of each that left before it.
	relaying, stopRelays := context.WithCancel(context.WithoutCancel(ctx))
	var relays errgroup.Group
	options.StartRelay = func(config relay.Config) error { return startDemoRelay(relaying, &relays, config) }
	options.Dir, options.Log = filepath.Join(dir, "machines"), log
	err = serveWhile(ctx, listener, database, log, func() error {
		// A connection that was opened and never used would hold up the server's shutdown.
		transport := &http.Transport{}
		defer transport.CloseIdleConnections()
		options.Client = &client.Client{Server: listener.Addr().String(), HTTP: &http.Client{Transport: transport}}
		alerting, stop := context.WithCancel(ctx)
		var alerts sync.WaitGroup
		alerts.Go(func() { database.Alerting().Run(alerting, nil) })
		defer alerts.Wait()
		defer stop()
		if err := demo.Run(ctx, options); ctx.Err() == nil {
			return err
		}
		return nil // leaving in the middle of the tour is no failure
	})
	stopRelays()
	return errors.Join(err, relays.Wait(), database.Close())
}

func startDemoRelay(ctx context.Context, running *errgroup.Group, config relay.Config) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", anyLocalPort)
	if err != nil {
		return err
	}
	running.Go(func() error {
		quiet := slog.New(slog.DiscardHandler)
		r := relay.Start(ctx, config, listener.Addr().String(), quiet)
		defer r.Close()
		return httpapi.Serve(ctx, listener, httpapi.RelayHandler(r, quiet), quiet)
	})
	return nil
}
