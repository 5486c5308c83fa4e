package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// Query is a statement and its options. Only SQL is required.
type Query struct {
	SQL string `json:"sql"`
	// Params are $1, $2 and so on: numbers, strings, booleans, times, []byte or nil.
	Params []any `json:"params,omitempty"`
	// TimeZone, such as "Europe/Paris", is that of days and hours, and of times that have no offset.
	// The default is UTC.
	TimeZone string `json:"timezone,omitempty"`

	// MaxStaleness lets the answer leave out uploads that were acknowledged less than this long ago.
	// With a TargetLatency, 0 allows any staleness, and Fresh none.
	MaxStaleness time.Duration `json:"-"`
	// TargetLatency has the server take the freshest snapshot on which it predicts the query to take no longer.
	// If it does take longer, the answer has "target_latency" in its Missed.
	TargetLatency time.Duration `json:"-"`
	// After makes the answer include the upload with this seq.
	After int64 `json:"after,omitempty"`
	// AsOf gives the answer that a fresh query gave at a seq such as "1200", a time in RFC 3339, or a time ago such
	// as "-2h". Further back than its tables' history, it fails with the code "gone".
	AsOf string `json:"as_of,omitempty"`
	// Timeout replaces the server's own.
	Timeout time.Duration `json:"-"`

	// Engine is "local" (the default), or "trino" for a scan that is too big for one of a cluster's servers.
	Engine string `json:"engine,omitempty"`

	// Priority is that of the upload which a statement that writes makes.
	Priority Priority `json:"priority,omitempty"`

	// Report is "joint" (the default), "single", "all" or "off".
	Report string `json:"report,omitempty"`
	// Outliers is "robust" (the default) or "zscore".
	Outliers string `json:"outliers,omitempty"`
	// List caps each list of sources in the report. 0 means the default of 20, and -1 no cap.
	List int `json:"list,omitempty"`

	// WaitThrough holds a query until the sources that matter have reported through an instant: "now", a time
	// in RFC 3339, or a time ago such as "-30s". At the timeout it fails with the code "incomplete".
	WaitThrough string `json:"wait_through,omitempty"`
	// WaitFinal likewise holds it until its answer is final. One that can never be is refused at once.
	WaitFinal bool `json:"wait_final,omitempty"`
	// AllowIncomplete gives an answer at the timeout instead, with the wait's name in its Missed.
	AllowIncomplete bool `json:"allow_incomplete,omitempty"`

	progressive bool
	// tolerance is set for the explanation of a watch.
	tolerance *Tolerance
}

const queryPath = "/v1/query"

func (q Query) onlyReads() bool {
	s, _ := statement.Parse(q.SQL)
	return statement.OnlyReads(s)
}

// Fresh is the MaxStaleness that allows none.
const Fresh time.Duration = math.MinInt64

func optionalText(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func stalenessText(d time.Duration) string {
	if d == Fresh {
		return "0s"
	}
	return optionalText(d)
}

// MarshalJSON writes the request as the server reads it.
func (q Query) MarshalJSON() ([]byte, error) {
	type fields Query
	q.Params = sendable(q.Params)
	return json.Marshal(struct {
		fields
		MaxStaleness  string     `json:"max_staleness,omitempty"`
		TargetLatency string     `json:"target_latency,omitempty"`
		Timeout       string     `json:"timeout,omitempty"`
		Progressive   bool       `json:"progressive,omitempty"`
		Tolerance     *Tolerance `json:"tolerance,omitempty"`
	}{
		fields(q), stalenessText(q.MaxStaleness), optionalText(q.TargetLatency), optionalText(q.Timeout),
		q.progressive, q.tolerance,
	})
}

// Rows is an answer, which is read as it arrives.
type Rows struct {
	Columns []Column

	body    io.ReadCloser
	decoder *json.Decoder
	row     []json.RawMessage
	summary Summary
	done    bool
	err     error
}

// Query starts a statement. Ending ctx, or closing the rows, cancels it.
func (c *Client) Query(ctx context.Context, q Query) (*Rows, error) {
	return readRows(c.sendJSON(ctx, http.MethodPost, queryPath, nil, q))
}

// OwnRows asks for what one source has in a table with a key. It is all that a write token can read.
type OwnRows struct {
	Table, Source string
	// Prefix, if it is set, is how the first other column of the key starts.
	Prefix string
	// Presence, if it is set, is a column that is given only as whether it has a value.
	Presence string
	// Timeout replaces the server's own.
	Timeout time.Duration
}

// OwnRows returns them in the order of the key, fresh and with no report.
func (c *Client) OwnRows(ctx context.Context, o OwnRows) (*Rows, error) {
	params := url.Values{
		"source": {o.Source}, "prefix": {o.Prefix}, "presence": {o.Presence}, "timeout": {optionalText(o.Timeout)},
	}
	return readRows(c.sendJSON(ctx, http.MethodGet, "/v1/tables/"+segment(o.Table)+"/rows", params, nil))
}

func readRows(body io.ReadCloser, err error) (*Rows, error) {
	if err != nil {
		return nil, err
	}
	r := &Rows{body: body, decoder: json.NewDecoder(body)}
	_, err = r.decoder.Token()
	if err = r.begin(err); err != nil {
		return nil, err
	}
	return r, nil
}

// begin goes on from an answer's opening brace, given the error of reading that.
func (r *Rows) begin(err error) error {
	if err == nil {
		err = r.readFields()
	}
	if err != nil {
		r.finish(err)
	}
	return r.err
}

// Exec runs a statement whose rows, if it has any, are not wanted.
func (c *Client) Exec(ctx context.Context, sql string, params ...any) (Summary, error) {
	rows, err := c.Query(ctx, Query{SQL: sql, Params: params})
	if err != nil {
		return Summary{}, err
	}
	return rows.Summary()
}

// readFields reads the answer's fields up to the start of its rows, or to its end.
func (r *Rows) readFields() error {
	s := &r.summary
	for r.decoder.More() {
		name, err := r.decoder.Token()
		if err != nil {
			return err
		}
		if name == "rows" {
			_, err = r.decoder.Token()
			return err
		}
		failure := &Error{Status: http.StatusOK}
		target, known := map[json.Token]any{
			"columns": &r.Columns, "error": failure, "command": &s.Command, "affected": &s.Affected,
			"snapshot": &s.Snapshot, "report": &s.Report, "missed": &s.Missed, "stats": &s.Stats, "late": &s.Late,
			"superseded": &s.Superseded,
		}[name]
		if !known {
			target = new(json.RawMessage)
		}
		if err := r.decoder.Decode(target); err != nil {
			return err
		}
		if name == "error" {
			return failure
		}
	}
	_, err := r.decoder.Token()
	return err
}

// Next moves to the next row. When it returns false, call Summary to learn whether the answer is whole.
func (r *Rows) Next() bool {
	if r.done {
		return false
	}
	var err error
	if r.decoder.More() {
		if err = r.decoder.Decode(&r.row); err == nil {
			return true
		}
	} else if _, err = r.decoder.Token(); err == nil {
		err = r.readFields()
	}
	if err == nil {
		// Reading to the end lets the connection be used again.
		_, err = io.Copy(io.Discard, r.body)
	}
	r.finish(err)
	return false
}

func (r *Rows) finish(err error) {
	_, refused := errors.AsType[*Error](err)
	if err != nil && !refused {
		err = fmt.Errorf("the answer broke off: %w", err)
	}
	r.done, r.err = true, err
	_ = r.body.Close() // nothing was written
}

// Values returns the current row's cells as JSON. They are valid until the next call of Next.
func (r *Rows) Values() []json.RawMessage { return r.row }

// Scan decodes the current row into dest, as json.Unmarshal does. Use a pointer to
// a pointer for a cell that may be NULL. NaN and the infinities are strings.
// A BYTEA also goes into a []byte, and a DATE into a time.Time. For all of a DECIMAL's digits, use a json.Number.
func (r *Rows) Scan(dest ...any) error {
	if len(dest) != len(r.row) {
		return fmt.Errorf("the row has %d columns, not %d", len(r.row), len(dest))
	}
	for i, cell := range r.row {
		if err := scanCell(cell, r.Columns[i], dest[i]); err != nil {
			return fmt.Errorf("column %q: %w", r.Columns[i].Name, err)
		}
	}
	return nil
}

// Summary skips any rows that are left, and returns what follows them.
// If it returns an error, the rows that were read are not the whole answer.
func (r *Rows) Summary() (Summary, error) {
	for r.Next() {
		continue
	}
	return r.summary, r.err
}

// Close abandons the answer. It is not needed once Next has returned false.
func (r *Rows) Close() {
	if !r.done {
		r.finish(errors.New("it was closed"))
	}
}
