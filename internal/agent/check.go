package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Check prints as NDJSON the rows that a first run would send, each with its _table. It
// changes nothing, and asks the server only for tables. Without one, it uses those that it would make.
func Check(ctx context.Context, c *Config, o Options, w io.Writer) error {
	o.Once = true
	a := newAgent(c, o)
	defer a.client.HTTP.CloseIdleConnections()
	asking, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	_, away := a.client.Stream(asking, a.source, mainStream)
	if away != nil {
		a.Log.Warn("the server cannot be asked, so the tables are taken to be new", "error", away)
	}
	var problems []error
	for _, in := range c.inputs {
		k := &check{converter: a.newConverter(in, func(*spool.Batch) pieces { return a.unread(in, tail.State{}) }), w: w}
		k.dry, k.offline = true, away != nil
		read := map[string]func(context.Context) error{tailKind: k.follow, scanKind: k.scan, execKind: k.exec}[in.kind]
		problems = append(problems, read(ctx))
		a.Log.Info("checked", in.kind, in.target(), "read", k.counts.Read, "rows", k.counts.Stored, "rejected", k.counts.Rejected)
		if k.counts.Mended > 0 {
			a.Log.Warn(mendedWarning, "lines", k.counts.Mended)
		}
	}
	return errors.Join(problems...)
}

// check reads one input once.
type check struct {
	*converter
	w      io.Writer
	batch  spool.Batch
	parts  ingest.Parts
	counts ingest.Counts
}

func (k *check) print(ctx context.Context) error {
	defer k.batch.Reset()
	if _, err := k.convert(ctx, &k.batch, &k.parts); err != nil {
		return err
	}
	k.before = k.after
	k.counts.Add(k.parts.Counts)
	var out []byte
	for table, body := range k.parts.All() {
		start := schema.AppendJSONString([]byte(`{"_table":`), table)
		if t := k.tables; len(t) > 0 && t[0].Source != schema.None && !k.input.central() && table != schema.Rejects.Name {
			start = schema.AppendJSONString(append(start, ','), t[0].Columns[t[0].Source].Name)
			start = schema.AppendJSONString(append(start, ':'), k.source)
		}
		for line := range bytes.Lines(body) {
			fields := bytes.TrimSpace(bytes.TrimSpace(line)[1:])
			if out = append(out, start...); fields[0] != '}' {
				out = append(out, ',')
			}
			out = append(append(out, fields...), '\n')
		}
	}
	_, err := k.w.Write(terminal.EscapeJSON(out))
	return err
}

func (k *check) follow(ctx context.Context) error {
	t, rank, err := k.soleTailer(k.input, tail.State{})
	if err != nil {
		return err
	}
	defer t.Close()
	for began := time.Now(); ; {
		t.Survey()
		more := t.Read(rank, maxBatchBytes, &k.batch)
		if err := k.print(ctx); err != nil {
			return err
		}
		if resting, unfinished := t.Resting(began); resting && (!more || !t.Through().Before(began)) {
			if k.warnOfUnfinished(unfinished); !t.Matched(rank) && t.Problem() == nil {
				return fmt.Errorf("no file matches %s", k.input.target())
			}
			return t.Problem()
		}
		if !more && !sleep(ctx, 2*recheck) || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (k *check) scan(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "hitherto-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is in the directory for such things
	scanner, err := k.newScanner(k.input, dir, scan.Mounts{})
	if err != nil {
		return err
	}
	pass := &scanPass{root: k.input.target(), limit: maxBatchBytes / 32, emit: func(p ingest.Piece) error {
		k.batch.Add(tail.Piece{Piece: p})
		return k.print(ctx)
	}}
	return errors.Join(pass.run(ctx, scanner))
}

func (k *check) exec(ctx context.Context) error {
	output, err := k.runCommand(ctx, k.input)
	if err != nil {
		return err
	}
	k.batch.Add(tail.Piece{Piece: output})
	return k.print(ctx)
}
