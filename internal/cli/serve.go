package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/alert"
	"github.com/hitherto-db/hitherto/internal/base/bytesize"
	"github.com/hitherto-db/hitherto/internal/base/version"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query/trino"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/server/pgwire"
)

const (
	defaultAddress = "127.0.0.1:7420"
	minQueryMemory = 64 << 20
)

// ports say how a server is reached.
type ports struct {
	http, pg, tokenFile, certFile, keyFile string
	syslog                                 syslogPort
}

func serveCommand() *cobra.Command {
	var dir string
	var ports ports
	var options db.Options
	var joining membership
	var receivers []alert.Receiver
	var log func() *slog.Logger
	var memory func() budget
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Run the server",
		Example: "  hitherto serve --data /var/lib/hitherto\n" +
			"  hitherto serve --data d --pg 127.0.0.1:7432   # then: psql -h 127.0.0.1 -p 7432",
		Args: cobra.NoArgs,
		RunE: interruptibleAction(func(ctx context.Context, _ []string) (err error) {
			if options.Backend, err = joining.apply(&options.Store, "server "+ports.http); err != nil {
				return err
			}
			if joining.Catalog == "" && (options.Query.Trino != nil || options.PublishEvery > 0) {
				return errors.New("--trino and --publish are for a cluster, which needs --catalog and --store")
			}
			options.Store.Log = log()
			return serve(ctx, dir, ports, options, memory(), receivers)
		}),
	}
	cmd.Flags().StringVar(&dir, "data", "",
		"the data `directory`, which is made if need be; in a cluster it is only a cache")
	cmd.Flags().StringVar(&ports.http, "http", defaultAddress, "the `address` to listen on")
	cmd.Flags().StringVar(&ports.pg, "pg", "", "an `address` on which to serve PostgreSQL's protocol too")
	cmd.Flags().StringVar(&ports.tokenFile, "token-file", "", "a `file` with an admin's token, which is not stored")
	cmd.Flags().StringVar(&ports.certFile, "tls-cert", "",
		"a PEM `file` with the certificate for TLS, which all ports then require")
	cmd.Flags().StringVar(&ports.keyFile, "tls-key", "", "a PEM `file` with its private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	ports.syslog.addFlags(cmd)
	durationFlag(cmd, &options.QueryTimeout, "query-timeout", "the limit for statements that set none (default 5m)")
	memory = memoryFlag(cmd)
	addFlag(cmd, "query-memory", "size",
		"the memory that all running queries share (default: a quarter of --memory, or else 1GB)",
		func(text string) (err error) {
			options.Query.MemoryBytes, err = bytesize.Parse(text)
			if err == nil && options.Query.MemoryBytes < minQueryMemory {
				return errors.New("queries need at least 64MB")
			}
			return err
		})
	addFlag(cmd, "sources-history", "size", "the most disk for the sources' past, which as_of needs (default 16GB)",
		func(text string) (err error) {
			options.Store.SourcesHistoryBytes, err = bytesize.Parse(text)
			if err == nil && options.Store.SourcesHistoryBytes <= 0 {
				return errors.New("it must be above 0")
			}
			return err
		})
	receiverFlag(cmd, &receivers, "alertmanager", "an Alertmanager to send alerts to", alert.Alertmanager)
	receiverFlag(cmd, &receivers, "alert-webhook", "where to post alerts as they fire and resolve", alert.Webhook)
	log = logFlag(cmd)
	joining.addFlags(cmd)
	addFlag(cmd, "trino", "URL", "a cluster's Trino, for queries with --engine trino", func(text string) (err error) {
		options.Query.Trino, err = trino.New(text)
		return err
	})
	durationFlag(cmd, &options.PublishEvery, "publish",
		"fold a cluster's tables this often, and publish them as Iceberg")
	requireFlags(cmd, "data")
	takeSettings(cmd)
	return cmd
}

func serve(
	ctx context.Context, dir string, ports ports, options db.Options, memory budget, receivers []alert.Receiver,
) error {
	memory.share(&options)
	log := options.Store.Log
	guard := &guard{log: log}
	err := guard.useCertificate(ports.certFile, ports.keyFile)
	if err == nil && ports.tokenFile != "" {
		options.AdminToken, err = readTokenFile(ports.tokenFile)
	}
	if err != nil {
		return err
	}
	database, err := db.Open(ctx, dir, options)
	if err != nil {
		return err
	}
	if !database.Guarded() {
		guard.unguarded = "make one with 'hitherto token create NAME --role admin', " +
			"with --data or while serving on loopback, or give --token-file"
	}
	if slices.ContainsFunc(database.Tokens(), func(t db.Token) bool { return t.Suspended }) {
		log.Warn("some tokens are suspended since a restore; see 'hitherto token list' and 'hitherto token resume'")
	}
	servers, ctx := errgroup.WithContext(ctx)
	servers.Go(func() error { return keepCache(ctx, database.CacheLost()) })
	servers.Go(func() error {
		database.Alerting().Run(ctx, receivers)
		return nil
	})
	servers.Go(func() error { return ports.syslog.serve(ctx, guard, database) })
	if ports.pg != "" {
		servers.Go(func() error {
			listener, err := guard.listen(ctx, ports.pg)
			if err != nil {
				return err
			}
			log.Info("serving PostgreSQL's protocol", "address", listener.Addr().String())
			return pgwire.Serve(ctx, listener, database,
				pgwire.Options{TLS: guard.tls, KeptBytes: memory.part(16), Log: log})
		})
	}
	servers.Go(func() error {
		listener, scheme, err := guard.listenForHTTP(ctx, ports.http)
		if err != nil {
			return err
		}
		log.Info("serving", "url", scheme+listener.Addr().String(), "data", dir, "version", version.String())
		if memory > 0 {
			log.Info("keeping within a budget", "memory", int64(memory), "query_memory", options.Query.MemoryBytes)
		}
		go paceCollector(ctx, func() int { return database.Watches().Stats().Subscriptions })
		// A watch never ends by itself, and would use up the time that requests get to finish.
		defer context.AfterFunc(ctx, database.Watches().Close)()
		return httpapi.Serve(ctx, listener, httpapi.Handler(database, version.String(), log), log)
	})
	return errors.Join(servers.Wait(), database.Close())
}

// serveWhile serves a database for as long as work takes.
func serveWhile(
	ctx context.Context, listener net.Listener, database *db.DB, log *slog.Logger, work func() error,
) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error)
	go func() {
		stopped <- httpapi.Serve(serving, listener, httpapi.Handler(database, version.String(), log), log)
	}()
	err := work()
	database.Watches().Close()
	stop()
	return errors.Join(err, <-stopped)
}
