package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/base/version"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

func relayCommand() *cobra.Command {
	var path string
	var log func() *slog.Logger
	cmd := &cobra.Command{
		Use:   "relay --config FILE",
		Short: "Hold values at a tolerance, and serve watches and views in the server's place",
		Long: `Hold values at a tolerance, and serve watches and views in the server's place.

The file is YAML:

  server: http://127.0.0.1:7420
  listen: 127.0.0.1:7421
  fanout: 4
  hold:
    - table: prices
      column: price
      where: symbol IN ('S1', 'S3')
      tolerance: 0.5

It may also give an admin's token, tls_cert and tls_key, and the url at which others reach the relay.`,
		Example: "  hitherto relay --config relay.yaml",
		Args:    cobra.NoArgs,
		RunE: interruptibleAction(func(ctx context.Context, _ []string) error {
			return runRelay(ctx, path, log())
		}),
	}
	cmd.Flags().StringVar(&path, "config", "", "the configuration `file`")
	log = logFlag(cmd)
	requireFlags(cmd, "config")
	return cmd
}

func runRelay(ctx context.Context, path string, log *slog.Logger) error {
	config, err := relay.ReadConfig(path)
	if err != nil {
		return err
	}
	guard := &guard{log: log}
	if config.Token == "" {
		guard.unguarded = "give the relay an admin's token of its server"
	}
	if err := guard.useCertificate(config.CertFile, config.KeyFile); err != nil {
		return err
	}
	listener, scheme, err := guard.listenForHTTP(ctx, config.Listen)
	if err != nil {
		return err
	}
	log.Info("relaying", "url", scheme+listener.Addr().String(), "version", version.String())
	config.Exposed = !wire.IsLocal(listener.Addr())
	r := relay.Start(ctx, config, scheme+listener.Addr().String(), log)
	defer r.Close()
	return httpapi.Serve(ctx, listener, httpapi.RelayHandler(r, log), log)
}
