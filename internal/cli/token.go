package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func tokenCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list, revoke or resume the tokens by which clients are let in",
		Long: "A server with no token serves only its own machine. From its first on, every client needs one.\n" +
			"An admin may do anything, a reader may query and watch, and a writer may upload and create tables.",
		Example: "  hitherto token create ann --role admin --data /var/lib/hitherto\n  hitherto token list",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	conn.addFlagsWithData(cmd)

	var token client.Token
	create := &cobra.Command{
		Use: "create NAME --role ROLE", Short: "Make a token, and print it", Args: cobra.ExactArgs(1),
		Example: "  export HITHERTO_TOKEN=$(hitherto token create ann --role admin)\n" +
			"  hitherto token create node17 --role write --source node17\n" +
			"  hitherto token create finance --role read --tables 'billing%' --expires 90d",
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			token.Name = args[0]
			secret, err := c.CreateToken(ctx, token)
			if err != nil {
				return err
			}
			defer fmt.Fprintf(os.Stderr, "That is the %s token %s. It cannot be shown again.\n",
				token.Role, terminal.Escape(token.Name))
			_, err = fmt.Println(secret)
			return err
		}),
	}
	create.Flags().StringVar(&token.Role, "role", "", "admin, read or write")
	create.Flags().StringVar(&token.Source, "source", "", "the one source that it is for, by its `name`")
	create.Flags().StringVar(&token.Sources, "sources", "",
		"the sources that it is for, as a LIKE `pattern` such as 'web-%'")
	addFlag(create, "tables", "patterns", "the tables that it is for, as LIKE patterns such as 'billing%,users'",
		func(text string) error {
			if text == "" {
				return errNoPattern
			}
			token.Tables = strings.TrimPrefix(token.Tables+","+text, ",")
			return nil
		})
	addFlag(create, "expires", "when", "when it ends: after a duration such as 90d, or at a time", expiryOf(&token))
	// A variable that is not set must not make a token that is for everything.
	create.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if token.Source+token.Sources == "" && (cmd.Flags().Changed("source") || cmd.Flags().Changed("sources")) {
			return errNoPattern
		}
		return nil
	}
	completeWith(create, "role", "admin", "read", "write")
	create.MarkFlagsMutuallyExclusive("source", "sources")
	requireFlags(create, "role")

	var output string
	list := &cobra.Command{
		Use: "list", Short: "List the tokens", Example: "  hitherto token list", Args: cobra.NoArgs,
		RunE: listing(&conn, "tokens", &output, (*client.Client).Tokens, func(tokens []client.Token) error {
			defer fmt.Fprintf(os.Stderr, "%s.\n", terminal.Count(len(tokens), "token"))
			return terminal.Tokens(os.Stdout, tokens)
		}),
	}
	choiceFlag(list, &output, "output", "how to print the tokens", "table", "json")

	cmd.AddCommand(create, list, resumeCommand(&conn), &cobra.Command{
		Use: "revoke NAME", Short: "Remove a token, and cut off whoever is using it",
		Example: "  hitherto token revoke node17", Args: cobra.ExactArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			return confirm(c.RevokeToken(ctx, args[0]), "Revoked the token %s.", terminal.Escape(args[0]))
		}),
	})
	return cmd
}

var errNoPattern = errors.New("a token's tables or sources cannot be empty; leave the flag out for all")

func expiryOf(token *client.Token) func(string) error {
	return func(text string) error {
		life, err := duration.Parse(text)
		if err == nil && life > 0 {
			token.ExpiresIn = life
			return nil
		}
		micros, ok := schema.ParseTime([]byte(text), nil)
		token.Expires = time.UnixMicro(micros).UTC()
		if !ok || token.Expires.IsZero() {
			return errors.New("give a duration such as 90d, or a time such as 2030-01-01T00:00:00Z")
		}
		return nil
	}
}

func resumeCommand(conn *connection) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "resume (--all | NAME...)",
		Short:   "Let in again the tokens that a restore has suspended",
		Example: "  hitherto token resume --all --data /var/lib/hitherto\n  hitherto token resume ann grafana",
		Args: func(_ *cobra.Command, names []string) error {
			if all == (len(names) > 0) {
				return errors.New("give either the names of tokens, or --all")
			}
			return nil
		},
		RunE: conn.action(func(ctx context.Context, c *client.Client, names []string) error {
			resumed, err := c.ResumeTokens(ctx, client.Resumption{Names: names, All: all})
			return confirm(err, "Resumed %s.", terminal.Count(resumed, "token"))
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false,
		"resume all that are suspended; first revoke again any that were revoked after the backup")
	return cmd
}
