package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// toleranceField is a tolerance as it was sent, so that a wrong one can be refused by name.
type toleranceField json.RawMessage

func (t *toleranceField) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*t = append((*t)[:0], data...)
	}
	return nil
}

// parse returns nil if there is none.
func (t toleranceField) parse() (*client.Tolerance, error) {
	if t == nil {
		return nil, nil
	}
	var tolerance client.Tolerance
	if err := tolerance.UnmarshalJSON(t); err != nil {
		return nil, badRequest("tolerance: %w", err)
	}
	return &tolerance, nil
}

type watchRequest struct {
	SQL       string            `json:"sql"`
	Params    []json.RawMessage `json:"params"`
	Tolerance toleranceField    `json:"tolerance"`
	MaxDelay  durationField     `json:"max_delay"`
}

func (sent watchRequest) parse() (request watch.Request, err error) {
	if request.SQL = sent.SQL; sent.SQL == "" {
		return request, errNoSQL
	}
	for _, param := range sent.Params {
		request.Params = append(request.Params, parameter(param))
	}
	if request.Tolerance, err = sent.Tolerance.parse(); err != nil {
		return request, err
	}
	request.MaxDelay, err = sent.MaxDelay.parse("max_delay")
	return request, err
}

// boundsOf returns those of a request as a client or a view has them.
// There a tolerance of 0, under which no change waits, cannot be told from none.
func boundsOf(request watch.Request) (client.Tolerance, time.Duration) {
	switch {
	case request.Tolerance == nil:
		return client.Tolerance{}, request.MaxDelay
	case request.Tolerance.Amount == 0:
		return *request.Tolerance, 0
	}
	return *request.Tolerance, request.MaxDelay
}

func (a *api) watch(w http.ResponseWriter, r *http.Request, sent watchRequest) (any, error) {
	request, err := sent.parse()
	if err != nil {
		return nil, err
	}
	s, err := a.dbFor(r).Watch(r.Context(), request)
	if err != nil {
		return nil, err
	}
	out := startEvents(w)
	avoid, followsPlans := wire.ParsePlansHeader(r.Header.Get(wire.PlansHeader))
	stream := func(ctx context.Context, out *events) {
		defer s.Close()
		var err error
		if out.cutOff = a.db.Watches().OutOfTouch; followsPlans {
			err = a.db.Relays().Stream(ctx, s, avoid, out)
		}
		for err == nil {
			var e watch.Event
			if e, err = s.Next(ctx); err == nil {
				err = out.Send(e)
				e.Recycle()
			}
		}
		_ = out.Send(watch.Event{Degraded: err.Error()}) // for a client that is still there
	}
	// The request's context ends with its token too, so a failure here needs no word.
	pass, err := a.db.Admit(r.Context(), bearer(r), arrivedLocally(r))
	if err != nil || !detach(pass.Life, w, r, stream) {
		stream(r.Context(), out)
	}
	return nil, nil
}

// events is a response of server-sent events.
type events struct {
	write func(event []byte) error
	// cutOff, if it is set, says when the client had better try another server.
	cutOff func() bool
}

// eventBuffers spares each stream keeping one of its own.
var eventBuffers = sync.Pool{New: func() any { return new([]byte) }}

func startEvents(w http.ResponseWriter) *events {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	return &events{write: func(event []byte) error {
		control := http.NewResponseController(w)
		_ = control.SetWriteDeadline(time.Now().Add(stallTime)) // not every writer has deadlines
		if _, err := w.Write(event); err != nil {
			return err
		}
		return control.Flush()
	}}
}

func (e *events) Send(event watch.Event) (err error) {
	switch {
	case event.Value != nil:
		return e.send("value", func(dst []byte) []byte { return appendValue(dst, event.Value) })
	case event.Degraded == "":
		return e.send("alive", func(dst []byte) []byte { return append(dst, "{}"...) })
	}
	err = e.send("degraded", func(dst []byte) []byte {
		return append(schema.AppendJSONString(append(dst, `{"reason":`...), event.Degraded), '}')
	})
	if err != nil || e.cutOff == nil || !e.cutOff() {
		return err
	}
	return errors.New(event.Degraded)
}

func (e *events) send(name string, appendData func(dst []byte) []byte) error {
	event := eventBuffers.Get().(*[]byte)
	defer eventBuffers.Put(event)
	*event = append(append(append((*event)[:0], "event: "...), name...), "\ndata: "...)
	*event = append(appendData(*event), "\n\n"...)
	return e.write(*event)
}

// appendValue appends a value as JSON on one line.
func appendValue(dst []byte, v *watch.Value) []byte {
	dst = append(dst, `{"columns":[`...)
	for _, c := range v.Columns {
		dst = schema.AppendJSONString(append(dst, `{"name":`...), c.Name)
		dst = append(schema.AppendJSONString(append(dst, `,"type":`...), c.Type), "},"...)
	}
	dst[len(dst)-1] = ']'
	dst = append(append(dst, `,"rows":`...), v.Rows...)
	if v.Unbounded != "" {
		dst = schema.AppendJSONString(append(dst, `,"bound":null,"unbounded":`...), v.Unbounded)
	} else if dst = schema.AppendFloat(append(dst, `,"bound":`...), v.Bound, 64); v.Margin > 0 {
		dst = schema.AppendFloat(append(dst, `,"margin":`...), v.Margin, 64)
	}
	dst = strconv.AppendInt(append(dst, `,"seq":`...), int64(v.Seq), 10)
	if !v.Now.IsZero() {
		dst = schema.TimeValue(v.Now).AppendJSON(append(dst, `,"now":`...))
	}
	last := lastReport.Load()
	if last == nil || last.Report != v.Report {
		last = &encodedReport{v.Report, appendJSON(nil, v.Report.Public())}
		lastReport.Store(last)
	}
	return append(append(append(dst, `,"report":`...), last.json...), '}')
}

type encodedReport struct {
	*report.Report
	json []byte
}

// lastReport spares encoding a report again for each of the pushes that share it.
var lastReport atomic.Pointer[encodedReport]
