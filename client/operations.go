package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Source is what a server knows of a source.
type Source struct {
	Source string `json:"source"`
	// Recency is the least of its tables'.
	Recency     *time.Time `json:"recency"`
	LastContact *time.Time `json:"last_contact"`
	// State is "expected", "reporting", "behind", "silent", "ended" or "retired".
	State string `json:"state"`
	// Problem is what the source last said was wrong, or what the server has seen:
	// a clock that is off, or a broken promise.
	Problem string `json:"problem,omitempty"`
}

// Sources lists every source, stalest first, and then those that have ended or are retired.
func (c *Client) Sources(ctx context.Context) ([]Source, error) {
	reply, err := call[struct{ Sources []Source }](ctx, c, http.MethodGet, "/v1/sources", nil, nil)
	return reply.Sources, err
}

type lists map[string][]string

// Expect makes sources known before they report, so that reports name them as missing.
func (c *Client) Expect(ctx context.Context, sources ...string) error {
	return c.command(ctx, http.MethodPost, "/v1/sources/expect", nil, lists{"sources": sources})
}

// ExpectFor is Expect for the reports on some tables only.
func (c *Client) ExpectFor(ctx context.Context, tables []string, sources ...string) error {
	return c.command(ctx, http.MethodPost, "/v1/sources/expect", nil, lists{"sources": sources, "tables": tables})
}

// Retried says what became of the rejects that were tried again.
type Retried struct {
	Seq int64 `json:"seq"`
	// Rows have gone to their tables, where some are Late or Superseded. Those Left are still in hitherto.rejects.
	Rows       int64 `json:"rows"`
	Late       int64 `json:"late"`
	Superseded int64 `json:"superseded"`
	Left       int64 `json:"left"`
}

// RetryRejects moves the rejects that now fit into their tables, in one upload.
// A table or a source that is not "" narrows it to theirs.
func (c *Client) RetryRejects(ctx context.Context, table, source string) (Retried, error) {
	return call[Retried](ctx, c, http.MethodPost, "/v1/rejects/retry",
		url.Values{"table": {table}, "source": {source}}, nil)
}

// Retire leaves sources out of reports until they report again. Their rows stay.
func (c *Client) Retire(ctx context.Context, sources ...string) error {
	return c.command(ctx, http.MethodPost, "/v1/sources/retire", nil, lists{"sources": sources})
}

// RetireFrom is Retire for only some tables, or with none for all.
func (c *Client) RetireFrom(ctx context.Context, tables []string, sources ...string) error {
	if len(tables) == 0 {
		return c.Retire(ctx, sources...)
	}
	return c.command(ctx, http.MethodPost, "/v1/sources/retire", nil, lists{"sources": sources, "tables": tables})
}

// Retirement says which sources to retire.
type Retirement struct {
	// Sources are names, or patterns as for LIKE that have a % or a *. With none, SilentFor alone chooses.
	Sources []string
	// Tables are those to retire them from, or none for all.
	Tables []string
	// SilentFor leaves out the sources that have been in contact within that time, unless it is 0.
	SilentFor time.Duration
}

// RetireMatching is Retire for the sources that it chooses, which it counts.
func (c *Client) RetireMatching(ctx context.Context, r Retirement) (retired int, _ error) {
	request := map[string]any{"sources": r.Sources, "tables": r.Tables}
	if r.SilentFor != 0 {
		request["silent_for"] = r.SilentFor.String()
	}
	reply, err := call[struct{ Retired int }](ctx, c, http.MethodPost, "/v1/sources/retire", nil, request)
	return reply.Retired, err
}

// Table is a table's definition.
type Table struct {
	Name string `json:"name"`
	// ID is another one if the table is dropped and made again.
	ID int64 `json:"id"`
	// Kind is "log", "owned", "shared" or "reference".
	Kind string `json:"kind"`
	// Definition is a CREATE TABLE statement.
	Definition string `json:"definition"`
	// Stored is set if the table was renamed or has dropped columns. It is Definition with what load needs of that.
	Stored string `json:"stored,omitempty"`
	// EditedSeq is the last upload in which a SQL statement, or a delete with no Interval, changed its rows,
	// if it has a key and a source. If it has a _tolerance, so does any sender but a source's own agent.
	// If it has no key, it is the first such upload.
	EditedSeq int64 `json:"edited_seq,omitempty"`
}

// Table returns a table's definition.
func (c *Client) Table(ctx context.Context, name string) (Table, error) {
	return call[Table](ctx, c, http.MethodGet, "/v1/tables/"+segment(name), nil, nil)
}

// Status sums up a server.
type Status struct {
	Version string `json:"version"`
	// Seq is the latest upload.
	Seq int64 `json:"seq"`
	// Sources counts the sources in each state.
	Sources map[string]int `json:"sources"`
	Paused  bool           `json:"paused"`
	// PipelineError is why the pipeline's latest steps failed, if they did.
	PipelineError string `json:"pipeline_error,omitempty"`
	// Damaged says, for people, which files are known to be missing or damaged.
	Damaged []string `json:"damaged,omitempty"`
	// Refusing says, for people, why uploads have to wait just now, if any do.
	Refusing []string      `json:"refusing,omitempty"`
	Tables   []TableStatus `json:"tables"`
	Goals    []GoalStatus  `json:"goals"`
	// Done has the pipeline's latest steps, and Next those that it foresees. Each list is in the order of time.
	Done    []Step `json:"done"`
	Running []Step `json:"running"`
	Next    []Step `json:"next"`
	// Members lists the live processes of a cluster, and is empty outside one.
	Members []Member `json:"members,omitempty"`
}

// Member is a server or a worker.
type Member struct {
	// Name is for people.
	Name string `json:"name"`
	// Workers is how many steps it does at once.
	Workers int `json:"workers"`
	// Schedules is set for the one server that chooses the steps.
	Schedules bool `json:"schedules"`
}

// Step is a piece of the pipeline's work.
type Step struct {
	// Kind is "sort", "merge", "fold" or "expire". A sort is of all tables, and names none.
	Kind    string    `json:"kind"`
	Table   string    `json:"table,omitempty"`
	Workers int       `json:"workers"`
	Start   time.Time `json:"start"`
	// Why is for people.
	Why         string  `json:"why"`
	PredictedMS float64 `json:"predicted_ms"`
	// ElapsedMS is set once it is done.
	ElapsedMS float64 `json:"elapsed_ms,omitempty"`
}

// TableStatus says where along the pipeline a table's rows are.
type TableStatus struct {
	Table
	// Stages leaves out those that hold nothing.
	Stages map[Stage]StageSize `json:"stages"`
	// UnfoldedSeconds is how stale a query must be to read only the authority.
	UnfoldedSeconds float64 `json:"unfolded_seconds"`
	// BacklogSeconds is how long one worker is predicted to need to fold it all.
	BacklogSeconds float64 `json:"backlog_seconds"`
	Terms          Terms   `json:"terms"`
}

// Terms are what the scheduler has derived from the goals for a table, at the present rate of
// uploads: how many update files it may have, and how soon new rows must have passed each step.
type Terms struct {
	UpdateFiles  int     `json:"update_files"`
	SortSeconds  float64 `json:"sort_seconds"`
	MergeSeconds float64 `json:"merge_seconds"`
	FoldSeconds  float64 `json:"fold_seconds"`
}

// Stage is a stage of the pipeline.
type Stage string

// The stages, in order.
const (
	Unsorted  Stage = "unsorted"
	Sorted    Stage = "sorted"
	Merged    Stage = "merged"
	Authority Stage = "authority"
)

// StageSize measures one stage of a table. Rows counts replaced rows and deletes too.
type StageSize struct {
	Files int64 `json:"files"`
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

// Status describes the server.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/v1/status", nil, nil)
}

// Pause stops the pipeline until Resume or, outside a cluster, a restart. Uploads and queries go on.
func (c *Client) Pause(ctx context.Context) error {
	return c.command(ctx, http.MethodPost, "/v1/pipeline/pause", nil, nil)
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context) error {
	return c.command(ctx, http.MethodPost, "/v1/pipeline/resume", nil, nil)
}

// Flush returns when every upload so far has reached a stage. It works while the pipeline is paused.
func (c *Client) Flush(ctx context.Context, to Stage) error {
	return c.command(ctx, http.MethodPost, "/v1/pipeline/flush", url.Values{"to": {string(to)}}, nil)
}
