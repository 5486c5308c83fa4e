package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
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
	defer s.Close()
	out := startEvents(w)
	out.cutOff = a.db.Watches().OutOfTouch
	if avoid, followsPlans := wire.ParsePlansHeader(r.Header.Get(wire.PlansHeader)); followsPlans {
		err = a.db.Relays().Stream(r.Context(), s, avoid, out)
	}
	for err == nil {
		var e watch.Event
		if e, err = s.Next(r.Context()); err == nil {
			err = out.Send(e)
		}
	}
	_ = out.Send(watch.Event{Degraded: err.Error()}) // for a client that is still there
	return nil, nil
}

// events is a response of server-sent events.
type events struct {
	w   http.ResponseWriter
	buf []byte
	// cutOff, if it is set, says when the client had better try another server.
	cutOff func() bool
}

func startEvents(w http.ResponseWriter) *events {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	return &events{w: w}
}

func (e *events) Send(event watch.Event) error {
	switch {
	case event.Value != nil:
		e.buf = appendValue(append(e.buf[:0], "event: value\ndata: "...), event.Value)
	case event.Degraded != "":
		e.buf = append(schema.AppendJSONString(append(e.buf[:0], "event: degraded\ndata: {\"reason\":"...),
			event.Degraded), '}')
	default:
		e.buf = append(e.buf[:0], "event: alive\ndata: {}"...)
	}
	err := e.flush()
	if err != nil || event.Degraded == "" || e.cutOff == nil || !e.cutOff() {
		return err
	}
	return errors.New(event.Degraded)
}

// flush ends the event in buf, and sends it.
func (e *events) flush() error {
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(stallTime)) // not every writer has deadlines
	e.buf = append(e.buf, "\n\n"...)
	if _, err := e.w.Write(e.buf); err != nil {
		return err
	}
	return control.Flush()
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
	dst = schema.AppendFloat(append(dst, `,"bound":`...), v.Bound, 64)
	dst = strconv.AppendInt(append(dst, `,"seq":`...), int64(v.Seq), 10)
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
