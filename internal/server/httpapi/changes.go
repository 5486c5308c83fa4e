package httpapi

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A position is sent after the first upload that ends so many changes after the last.
const positionRows = 1000

var changesParams = []string{"since", "where", "report", "list"}

func (a *api) following(r *http.Request) (f db.Following, err error) {
	params := r.URL.Query()
	list, err := strconv.Atoi(cmp.Or(params.Get("list"), strconv.Itoa(defaultList)))
	if err != nil {
		return f, badRequest("list: give a number of sources, or -1 for all")
	}
	options := report.Options{Mode: report.Mode(params.Get("report")), List: list}
	if _, _, err := (query.Settings{Report: options}).Request(a.db.Now()); err != nil {
		return f, err
	}
	f = db.Following{Table: r.PathValue("table"), Where: params.Get("where"), Report: options}
	// A browser that connects again sends the first URL, and how far it has got.
	if since := cmp.Or(r.Header.Get("Last-Event-ID"), params.Get("since")); since != "" {
		if f.Since, err = query.ParseAsOf(since, a.db.Now(), nil); err != nil {
			return f, badRequest("since: %w", err)
		}
	}
	return f, nil
}

func (a *api) changes(w http.ResponseWriter, r *http.Request) (any, error) {
	f, err := a.following(r)
	if err != nil {
		return nil, err
	}
	ctx, done := whileServing(r)
	defer done()
	var out *changeEvents
	for page, err := range a.db.Follow(ctx, grantOf(r), f) {
		if err != nil && out == nil {
			return nil, err
		} else if out == nil {
			out = &changeEvents{events: startEvents(w)}
		}
		if err == nil {
			err = out.send(page)
		}
		if err != nil {
			out.add("error", appendJSON(nil, a.describe(r, err)))
			_ = out.send(db.Page{}) // for a client that is still there
			break
		}
	}
	return nil, nil
}

// changeEvents is a stream of changes.
type changeEvents struct {
	*events
	// buf has the events that have been gathered.
	buf []byte
	// These are the last that were sent. names has the start of each column's member in a row.
	columns []engine.Column
	names   [][]byte
	report  []byte
}

// add gathers an event. The last one is ended by drain.
func (e *changeEvents) add(name string, data []byte) {
	if len(e.buf) > 0 {
		e.buf = append(e.buf, "\n\n"...)
	}
	e.buf = append(append(append(append(e.buf, "event: "...), name...), "\ndata: "...), data...)
}

func (e *changeEvents) addPosition(seq schema.Seq, report []byte) {
	data := strconv.AppendInt([]byte(`{"seq":`), int64(seq), 10)
	if report != nil {
		data = append(append(data, `,"report":`...), report...)
	}
	e.add("position", append(data, '}'))
	e.buf = strconv.AppendInt(append(e.buf, "\nid: "...), int64(seq), 10)
}

func (e *changeEvents) drain() error {
	err := e.write(append(e.buf, "\n\n"...))
	e.buf = e.buf[:0]
	return err
}

func (e *changeEvents) send(page db.Page) error {
	if page.Answer == nil {
		if len(e.buf) == 0 {
			e.add("alive", []byte("{}"))
		}
		return e.drain()
	}
	e.addColumns(page.Columns)
	var row []byte
	var last schema.Seq
	for count := 0; page.Next(); count++ {
		seq := schema.Seq(page.Int(len(e.names) - 1))
		if seq != last && count >= positionRows {
			e.addPosition(last, nil)
			count = 0
		}
		row, last = row[:0], seq
		for i, name := range e.names {
			row = page.AppendJSON(append(row, name...), i)
		}
		if e.add("change", append(row, '}')); len(e.buf) < heldBytes {
			continue
		}
		if err := e.drain(); err != nil {
			return err
		}
	}
	if err := page.Err(); err != nil {
		return err
	}
	e.addPosition(page.Through, e.movedReport(page))
	return e.drain()
}

func (e *changeEvents) addColumns(columns []engine.Column) {
	if slices.Equal(columns, e.columns) {
		return
	}
	var public []client.Column
	e.columns, e.names = columns, nil
	for i, c := range columns {
		start := []byte{','}
		if public = append(public, client.Column(c)); i == 0 {
			start[0] = '{'
		}
		e.names = append(e.names, append(schema.AppendJSONString(start, c.Name), ':'))
	}
	e.add("columns", appendJSON(nil, public))
}

// movedReport returns the page's, or nil if it has none of its own or that is as the last.
func (e *changeEvents) movedReport(page db.Page) []byte {
	if !page.Current || page.Report == nil {
		return nil
	}
	encoded := appendJSON(nil, page.Report.Public())
	if bytes.Equal(encoded, e.report) {
		return nil
	}
	e.report = encoded
	return encoded
}
