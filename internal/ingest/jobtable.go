package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// jobTable is the table of HTCondor jobs, which is also the only memory of them. A job's new row follows
// from its stored row and one upload's events, so an upload that is made again counts nothing twice.
type jobTable struct {
	*schema.Table
	server  *client.Client
	decoder *format.Decoder
	encoder format.RowEncoder
	parser  format.ObjectParser
	// facts are the columns that the table shares with the format's own, less the key.
	facts []string
}

func newJobTable(t *schema.Table, source string, server *client.Client) (*jobTable, error) {
	own := logs.JobsTable(t.Name)
	table := &jobTable{
		Table: t, server: server, decoder: format.NewDecoder(t, source), encoder: format.NewRowEncoder(t, source == ""),
	}
	fits := t.Kind() == schema.Owned && len(t.Key) == len(own.Key)
	for i, c := range own.Columns {
		switch column := t.Find(c.Name); {
		case i == own.Source:
		case column != schema.None && t.Columns[column].Type != c.Type:
			return nil, fmt.Errorf("the column %s of table %s must be %s", c.Name, t.Name, c.Type)
		case own.Identifies(i):
			fits = fits && slices.Contains(t.Key, column)
		case column != schema.None:
			table.facts = append(table.facts, c.Name)
		}
	}
	if !fits {
		return nil, fmt.Errorf("table %s needs the key (source, cluster, proc, subproc) to hold jobs. "+
			"It exists as:\n  %s", t.Name, t.SQL())
	}
	return table, nil
}

// addEvent keeps for ApplyEvents the event that has become this row.
func (c *Converter) addEvent(r *format.Record, row *format.Row, out *Parts) {
	e := jobEvent{fileOwner: c.owner, settings: c.options.Settings(c.file)}
	var err error
	e.Event, err = logs.ParseEvent(r.Raw)
	if err != nil || !e.OfJob() {
		return
	}
	if e.Subproc > 0 { // a parallel job is on the machine of its first node
		e.ExecuteHost = ""
	}
	e.Subproc = 0
	if c.timeColumn != schema.None {
		e.at = row.Values[c.timeColumn].Time()
	} else if e.at, err = c.options.Times.Parse(e.Time); err != nil {
		e.at = c.read
	}
	e.Message = "" // it is not needed, and is most of the memory
	if e.key = (jobKey{c.jobs.Name, c.options.Source, e.Cluster, e.Proc, e.Subproc}); c.table.Source != schema.None {
		e.key.source = string(row.Values[c.table.Source].Bytes)
	}
	out.events = append(out.events, e)
}

// ApplyEvents adds the rows of the HTCondor jobs that the events in out have changed. Every earlier upload must be
// stored by then. It may run while Add fills other Parts. After an error, out must be reset.
func (c *Converter) ApplyEvents(ctx context.Context, out *Parts) error {
	if len(out.events) == 0 {
		return nil
	}
	if out.jobs == nil {
		out.jobs = map[jobKey]*job{}
	}
	earlier, last := map[jobKey]*job{}, map[jobKey]int{}
	for i, e := range out.events {
		if last[e.key] = i; out.jobs[e.key] == nil {
			if out.jobs[e.key] = (&job{}); e.Code != logs.Submitted {
				earlier[e.key] = out.jobs[e.key]
			}
		}
	}
	if err := c.jobs.fetch(ctx, earlier); err != nil {
		return fmt.Errorf("read the jobs in %s: %w", c.jobs.Name, err)
	}
	for i := range out.events {
		e := &out.events[i]
		if out.jobs[e.key].apply(e); last[e.key] == i {
			c.jobs.add(e, out)
		}
	}
	out.events = out.events[:0]
	return nil
}

// fetch fills in those of the jobs that the table has.
func (t *jobTable) fetch(ctx context.Context, jobs map[jobKey]*job) error {
	if len(jobs) == 0 || t.server == nil {
		return nil
	}
	rows, err := t.server.Query(ctx, t.query(jobs))
	refused, ok := errors.AsType[*client.Error](err)
	if ok && refused.Code == string(refusal.Denied) {
		return t.fetchOwn(ctx, jobs)
	} else if err != nil {
		return err
	}
	return t.fill(jobs, rows)
}

// fetchOwn is for a write token, which can run no query and has to read all the jobs of a source.
func (t *jobTable) fetchOwn(ctx context.Context, jobs map[jobKey]*job) error {
	done := map[string]bool{}
	for key := range jobs {
		if done[key.source] {
			continue
		}
		done[key.source] = true
		rows, err := t.server.OwnRows(ctx, client.OwnRows{Table: t.Name, Source: key.source})
		if err == nil {
			err = t.fill(jobs, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *jobTable) fill(jobs map[jobKey]*job, rows *client.Rows) error {
	defer rows.Close()
	key, stored := jobKey{table: t.Name}, job{}
	byName := stored.facts()
	byName["cluster"], byName["proc"], byName["subproc"] = &key.cluster, &key.proc, &key.subproc
	byName[schema.FoldCase(t.Columns[t.Source].Name)] = &key.source
	dest := make([]any, len(rows.Columns))
	for i, c := range rows.Columns {
		if dest[i] = byName[schema.FoldCase(c.Name)]; dest[i] == nil {
			dest[i] = new(json.RawMessage)
		}
	}
	for ; rows.Next(); stored = (job{}) {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if !slices.Contains(t.facts, "run_end_time") {
			stored.runEnded = stored.ended
		}
		if j := jobs[key]; j != nil {
			*j = stored
		}
	}
	_, err := rows.Summary()
	return err
}

// query selects the jobs, and perhaps a few others. Long lists are parameters, since as SQL they are slow to plan.
func (t *jobTable) query(jobs map[jobKey]*job) client.Query {
	sources, clusters, procs := map[string]bool{}, map[int64]bool{}, map[int64]bool{}
	for key := range jobs {
		sources[key.source], clusters[key.cluster], procs[key.proc] = true, true, true
	}
	sorted := slices.Sorted(maps.Keys(clusters))
	params := []any{sorted[0], sorted[len(sorted)-1], sorted, slices.Collect(maps.Keys(procs))}
	var marks []string
	for source := range sources {
		params = append(params, source)
		marks = append(marks, fmt.Sprint("$", len(params)))
	}
	source := schema.QuoteName(t.Columns[t.Source].Name)
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s IN (%s) AND cluster BETWEEN $1 AND $2"+
		" AND cluster IN (SELECT unnest($3::BIGINT[])) AND proc IN (SELECT unnest($4::BIGINT[]))",
		strings.Join(append([]string{source, "cluster", "proc", "subproc"}, t.facts...), ", "),
		schema.QuoteName(t.Name), source, strings.Join(marks, ", "))
	return client.Query{SQL: sql, Params: params, Report: "off"}
}

// add writes the row of the job whose latest event is e. What the table has no column for is left out.
func (t *jobTable) add(e *jobEvent, out *Parts) {
	all := out.jobs[e.key].facts()
	object := map[string]any{
		t.Columns[t.Source].Name: e.key.source, "cluster": e.Cluster, "proc": e.Proc, "subproc": e.Subproc,
	}
	for _, name := range t.facts {
		object[name] = all[name]
	}
	for _, s := range e.settings {
		if column := format.FindColumn(t.Table, s.Column); column != schema.None {
			object[t.Columns[column].Name] = s.Value
		}
	}
	var record format.Record
	if record.Raw, record.Problem = json.Marshal(object); record.Problem == nil {
		record.Fields, record.Problem = t.parser.Parse(record.Raw)
	}
	row, problem := t.decoder.Decode(&record)
	if problem != nil {
		// The event is stored, so this is not counted as a record.
		reject, _ := t.decoder.RejectRow(e.at, e.key.source, "", &record, problem)
		out.addReject(reject)
		return
	}
	body := out.body(t.Name)
	*body = t.encoder.Append(*body, row)
}
