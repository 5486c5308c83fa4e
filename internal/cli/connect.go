package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// connection holds the flags that say which database a command uses.
type connection struct {
	server, token, data string
	// bulk keeps the pipeline of a --data directory running while the command does.
	bulk bool
}

func (c *connection) addFlags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&c.server, "server",
		"", "the server's `URL`, or a cluster's with commas between them (default $HITHERTO_SERVER, or "+
			client.DefaultServer+")")
	cmd.PersistentFlags().StringVar(&c.token, "token", "", "a bearer token to send (default $HITHERTO_TOKEN)")
}

func (c *connection) addFlagsWithData(cmd *cobra.Command) {
	c.addFlags(cmd)
	cmd.PersistentFlags().StringVar(&c.data, "data", "", "use this data `directory` directly, with no server")
	cmd.MarkFlagsMutuallyExclusive("server", "data")
}

// action is interruptibleAction for work that needs a client.
func (c *connection) action(
	work func(context.Context, *client.Client, []string) error,
) func(*cobra.Command, []string) error {
	return interruptibleAction(func(ctx context.Context, args []string) error {
		return c.use(ctx, func(server *client.Client) error { return work(ctx, server, args) })
	})
}

// listing is the action that prints the goals, tokens or sources of a server, as JSON or as a table.
func listing[T any](
	c *connection, name string, output *string,
	fetch func(*client.Client, context.Context) ([]T, error), table func([]T) error,
) func(*cobra.Command, []string) error {
	return c.action(func(ctx context.Context, server *client.Client, _ []string) error {
		all, err := fetch(server, ctx)
		switch {
		case err != nil:
			return err
		case *output == "json":
			return terminal.JSONLine(os.Stdout, map[string][]T{name: all})
		}
		return table(all)
	})
}

func (c *connection) use(ctx context.Context, work func(*client.Client) error) error {
	if c.data != "" {
		return c.useDirectory(ctx, work)
	}
	return work(&client.Client{
		Server: cmp.Or(c.server, os.Getenv("HITHERTO_SERVER")), Token: cmp.Or(c.token, os.Getenv("HITHERTO_TOKEN")),
	})
}

// useDirectory runs a server inside this process, with no socket, so that commands have only one way to work.
func (c *connection) useDirectory(ctx context.Context, work func(*client.Client) error) error {
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	database, err := db.Open(ctx, c.data, db.Options{Store: storage.Options{Log: log, Paused: !c.bulk}, Alone: true})
	if errors.Is(err, datadir.ErrInUse) {
		return fmt.Errorf("%w; if that is a server, leave out --data to talk to it", err)
	} else if err != nil {
		return err
	}
	before := database.Seq()
	pipe := httpapi.NewPipe()
	// Errors reach the user through the client, and need no log as well.
	quiet := slog.New(slog.DiscardHandler)
	err = serveWhile(ctx, pipe, database, quiet, func() error {
		return work(&client.Client{
			HTTP: &http.Client{Transport: &http.Transport{DialContext: pipe.Dial, DisableKeepAlives: true}},
		})
	})
	if database.Seq() == 0 && !c.bulk {
		fmt.Fprintf(os.Stderr, "There is no data in %s: it is a new data directory.\n", terminal.Escape(c.data))
	}
	// No server will do this later. A command that only read should not have to wait for it.
	if database.Seq() != before && ctx.Err() == nil {
		if err := database.Pipeline().Settle(ctx); err != nil {
			log.Warn("the rows are stored, but could not be put in order", "error", err)
		}
	}
	return errors.Join(err, database.Close())
}
