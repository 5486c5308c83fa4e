package alert

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// maxAlerts is how many of one rule can fire at once.
	maxAlerts  = 1000
	maxColumns = 32
	// maxText is where the value of a label or an annotation is cut off.
	maxText = 1024
	// maxNamed is how many sources one alert names.
	maxNamed = 20
	// A query may take until the next is due, or this long.
	leastTimeout = 30 * time.Second
)

// outcome is what a run of a rule has found for one window.
type outcome struct {
	// rows has those that fire, by their keys, but no more than one over maxAlerts.
	rows map[string]client.Alert
	// isFinal reports whether no upload without late rows can bring one with some labels.
	isFinal func(labels map[string]string) bool
	standing
}

// standing is what tells when a window is worth another run.
type standing struct {
	final bool
	// waiting says for whom and what, unless it is.
	waiting map[string]string
	// lasting is set if its rows fire at once, and grouped if they might be final before the whole answer is.
	lasting, grouped bool
	reads            []recency.Rows
	// These are as of the run, whose snapshot ends at seq.
	seq    schema.Seq
	roll   int64
	scope  recency.Scope
	holdup recency.Holdup
}

// evaluate runs a rule on the window with an end.
func (rules *Rules) evaluate(ctx context.Context, r *Rule, end time.Time) (*outcome, error) {
	timeout := max(leastTimeout, r.Every)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		refusal.Errorf(refusal.Timeout, "the query took more than %s", duration.Approx(timeout)))
	defer cancel()
	answer, err := rules.Queries.Run(ctx, query.Request{
		SQL: r.query, Params: r.paramsAt(end), Wait: query.Wait{Now: end}, Derived: true,
		Report: report.Options{List: maxNamed},
	})
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	if why := answer.Report.Unbounded; why != "" {
		return nil, refusal.Errorf(refusal.BadRequest, "no window of this alert can ever be final, as %s; "+
			"read tables that keep their history, and limit each as in: time >= $from AND time < $to", why)
	}
	if len(answer.Columns) > maxColumns {
		return nil, refusal.Errorf(refusal.BadRequest, "an alert has at most %d columns", maxColumns)
	}
	reader := newReader(r.Name, answer)
	o := &outcome{rows: map[string]client.Alert{}, isFinal: reader.isFinal, standing: standing{
		final: answer.Report.Final, lasting: answer.Lasting(reader.labels),
		grouped: len(reader.labels) > 0 || len(answer.Columns) > 1,
		reads:   answer.Relevant.Rows(), seq: answer.Snapshot.Seq, roll: answer.Sources().Roll(),
		scope: answer.Relevant.Scope,
	}}
	if !o.final {
		o.holdup, o.waiting = answer.Sources().Holdup(o.scope), waiting(r, answer.Report)
		if reader.shares, err = answer.RowShares(ctx); err != nil {
			return nil, err
		}
	}
	for len(o.rows) <= maxAlerts && answer.Next() {
		if !o.lasting && !reader.rowIsFinal() {
			continue
		}
		// Of the rows with the same labels, the first gives the annotations.
		a := reader.alert()
		if key := keyOf(a.Labels); o.rows[key].Labels == nil {
			o.rows[key] = a
		}
	}
	return o, answer.Err()
}

// waiting returns the annotations of an AlertIncomplete.
func waiting(r *Rule, verdict *report.Report) map[string]string {
	var names []string
	for _, e := range verdict.Pending.Sources {
		names = append(names, e.Source)
	}
	sources, cause := listOf(names, verdict.Pending.Count), "no source has reported to its tables"
	switch {
	case verdict.Rejected > 0:
		cause = "rows were rejected or lost; see hitherto rejects list"
	case sources != "":
		cause = "it is waiting for " + sources
	}
	return map[string]string{
		"summary": fmt.Sprintf("%s cannot be decided after %s: %s", r.Name, duration.Exact(r.Deadline), cause),
		"sources": sources, "pending": strconv.Itoa(verdict.Pending.Count),
	}
}

// listOf names the first of so many sources.
func listOf(names []string, count int) string {
	if slices.Sort(names); count > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), count-len(names))
	}
	return strings.Join(names, ", ")
}

// reader makes alerts of an answer's rows.
type reader struct {
	*query.Answer
	rule string
	// names has one for each column that Prometheus allows, and labels the places of the text columns.
	names  []string
	labels []int
	// shares is nil if the whole answer is final.
	shares *report.Shares
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9]+`)

func newReader(rule string, answer *query.Answer) *reader {
	r := &reader{Answer: answer, rule: rule}
	for i, c := range answer.Columns {
		name := strings.Trim(notInName.ReplaceAllString(c.Name, "_"), "_")
		if name == "" || name[0] <= '9' {
			name = "column_" + name
		}
		for name == "alertname" || slices.Contains(r.names, name) {
			name += "_"
		}
		if r.names = append(r.names, name); c.Type == schema.Text.String() {
			r.labels = append(r.labels, i)
		}
	}
	return r
}

func (r *reader) alert() client.Alert {
	a := client.Alert{Labels: map[string]string{"alertname": r.rule}, Annotations: map[string]string{}}
	for i, name := range r.names {
		switch {
		case r.IsNull(i):
		case !slices.Contains(r.labels, i):
			value := r.AppendJSON(nil, i)
			text := string(value)
			_ = json.Unmarshal(value, &text) // only a string is to lose its quotes
			a.Annotations[name] = cut(text)
		case len(r.Bytes(i)) > 0: // to Prometheus an empty label is none
			a.Labels[name] = cut(string(r.Bytes(i)))
		}
	}
	return a
}

const ellipsis = "…"

func cut(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + ellipsis
	}
	return text
}

func (r *reader) rowIsFinal() bool {
	return r.hasPassed(func(column int, t schema.Type) schema.Value { return r.Value(column, t) })
}

// isFinal takes NULL, which stands for all values, where the labels do not tell a key.
func (r *reader) isFinal(labels map[string]string) bool {
	return r.hasPassed(func(column int, _ schema.Type) schema.Value {
		text := labels[r.names[column]]
		if text == "" || strings.HasSuffix(text, ellipsis) {
			return schema.Value{}
		}
		return schema.TextValue(text)
	})
}

func (r *reader) hasPassed(value func(column int, t schema.Type) schema.Value) bool {
	if r.shares == nil {
		return true
	}
	var keys []schema.Value
	for _, k := range r.shares.Keys() {
		keys = append(keys, value(k.Item, k.Type))
	}
	return r.shares.Of(keys) == 1
}
