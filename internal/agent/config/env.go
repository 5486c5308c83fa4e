package config

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Env is what each layer of a running agent is given. None changes it.
type Env struct {
	Config
	// Once sends what is there, and then ends.
	Once   bool
	Log    *slog.Logger
	Client *client.Client
}

// MakeTable makes a table that the server lacked, and returns the one that it then has.
func (e *Env) MakeTable(ctx context.Context, t *schema.Table) (*schema.Table, error) {
	// Another agent may be making it at this moment, and then that one's definition holds.
	_, failure := e.Client.Exec(ctx, t.SQL())
	existing, err := ingest.FetchTable(ctx, e.Client, t.Name)
	if existing == nil {
		return nil, fmt.Errorf("create table %s: %w", t.Name, errors.Join(failure, err))
	}
	if failure == nil {
		e.Log.Info("made a table", "definition", ForLog(t))
	}
	return existing, nil
}

// ForLog returns a table's definition without the double quotes, which a log would escape.
func ForLog(t *schema.Table) string { return strings.ReplaceAll(t.SQL(), `"`, "") }
