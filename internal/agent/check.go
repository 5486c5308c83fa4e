package agent

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/agent/input"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Check prints as NDJSON the rows that a first run would send, each with its _table. It
// changes nothing, and asks the server only for tables. Without one, it uses those that it would make.
func Check(ctx context.Context, c *config.Config, o Options, w io.Writer) error {
	env := &config.Env{Config: *c, Once: true, Log: o.Log, Client: newClient(c, o.Transport)}
	defer env.Client.HTTP.CloseIdleConnections()
	asking, cancel := context.WithTimeout(ctx, sender.Brief)
	defer cancel()
	_, away := env.Client.Stream(asking, c.Source, mainStream)
	if away != nil {
		o.Log.Warn("the server cannot be asked, so the tables are taken to be new", "error", away)
	}
	var problems []error
	for _, in := range c.Inputs {
		converter := convert.New(env, in, nil)
		converter.Offline = away != nil
		var last convert.Result
		var parts ingest.Parts
		var counts ingest.Counts
		problems = append(problems, input.Preview(ctx, env, in, func(b *spool.Batch) (err error) {
			if last, err = converter.Convert(ctx, b, last.LastTimes, &parts); err == nil {
				counts.Add(parts.Counts)
				_, err = w.Write(terminal.EscapeJSON(labelled(&parts, converter, c.Source)))
			}
			return err
		}))
		o.Log.Info("checked", in.Kind, in.Target(),
			"read", counts.Read, "rows", counts.Stored, "rejected", counts.Rejected)
		if counts.Mended > 0 {
			o.Log.Warn(convert.MendedWarning, "lines", counts.Mended)
		}
	}
	return errors.Join(problems...)
}

// labelled returns rows with what their upload would add: the table, and the source.
func labelled(parts *ingest.Parts, c *convert.Converter, source string) (out []byte) {
	addsSource := len(c.Tables) > 0 && c.Tables[0].Source != schema.None && !c.Input.Central()
	for table, body := range parts.All() {
		start := schema.AppendJSONString([]byte(`{"_table":`), table)
		if addsSource && table != schema.Rejects.Name {
			start = schema.AppendJSONString(append(start, ','), c.Tables[0].Columns[c.Tables[0].Source].Name)
			start = schema.AppendJSONString(append(start, ':'), source)
		}
		for line := range bytes.Lines(body) {
			fields := bytes.TrimSpace(bytes.TrimSpace(line)[1:])
			if out = append(out, start...); fields[0] != '}' {
				out = append(out, ',')
			}
			out = append(append(out, fields...), '\n')
		}
	}
	return out
}
