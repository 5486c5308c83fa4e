package httpapi

import (
	"bytes"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const defaultList = 20

var errNoSQL = badRequest("the field sql is required")

type queryRequest struct {
	SQL           string              `json:"sql"`
	Params        []json.RawMessage   `json:"params"`
	TimeZone      string              `json:"timezone"`
	MaxStaleness  durationField       `json:"max_staleness"`
	TargetLatency durationField       `json:"target_latency"`
	Progressive   bool                `json:"progressive"`
	After         schema.Seq          `json:"after"`
	AsOf          numberOrText        `json:"as_of"`
	Timeout       durationField       `json:"timeout"`
	Report        report.Mode         `json:"report"`
	Outliers      recency.OutlierRule `json:"outliers"`
	List          int                 `json:"list"`
	Engine        query.Engine        `json:"engine"`
	Priority      string              `json:"priority"`

	WaitThrough     string `json:"wait_through"`
	WaitFinal       bool   `json:"wait_final"`
	AllowIncomplete bool   `json:"allow_incomplete"`
}

// numberOrText is a field that takes either, as it was sent.
type numberOrText string

func (n *numberOrText) UnmarshalJSON(data []byte) error {
	if string(data) != "null" && json.Unmarshal(data, (*string)(n)) != nil {
		*n = numberOrText(data)
	}
	return nil
}

// durationField is a duration as it was sent. A bare number is taken too, so that 0 works and 5 is asked for its unit.
type durationField string

func (d *durationField) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*d = durationField(bytes.Trim(data, `"`))
	}
	return nil
}

func (d durationField) parse(name string) (time.Duration, error) { return d.parseOr(name, 0) }

func (d durationField) parseOr(name string, absent time.Duration) (time.Duration, error) {
	if d == "" {
		return absent, nil
	}
	parsed, err := duration.Parse(string(d))
	if err != nil {
		return 0, badRequest("%s: %w", name, err)
	}
	return parsed, nil
}

func (q queryRequest) parse(now time.Time) (r query.Request, timeout time.Duration, err error) {
	if q.SQL == "" {
		return r, 0, errNoSQL
	}
	if q.TimeZone != "" {
		if _, err := query.NamedZone(q.TimeZone); err != nil {
			return r, 0, badRequest("timezone: %w", err)
		}
	}
	r, timeout, err = query.Settings{
		TimeZone: q.TimeZone, Priority: q.Priority, AsOf: string(q.AsOf),
		MaxStaleness: string(q.MaxStaleness), TargetLatency: string(q.TargetLatency), Timeout: string(q.Timeout),
		WaitThrough: q.WaitThrough, WaitFinal: q.WaitFinal,
		Engine: q.Engine, Progressive: q.Progressive, AllowIncomplete: q.AllowIncomplete, After: q.After,
		Report: report.Options{Mode: q.Report, Outliers: q.Outliers, List: q.List},
	}.Request(now)
	r.SQL = q.SQL
	for _, param := range q.Params {
		r.Params = append(r.Params, parameter(param))
	}
	return r, timeout, err
}

// parameter passes arrays, objects and integers too large for a BIGINT as text, which the engine casts exactly.
func parameter(raw json.RawMessage) schema.Value {
	text := string(raw)
	if text == "null" {
		return schema.Value{}
	}
	if text == "true" || text == "false" {
		return schema.BoolValue(text == "true")
	}
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		return schema.IntValue(i)
	}
	f, err := strconv.ParseFloat(text, 64)
	if err == nil && bytes.ContainsAny(raw, ".eE") {
		return fraction(text, f)
	}
	_ = json.Unmarshal(raw, &text) // it stays as it is unless it is a string
	return schema.Value{Type: schema.Text, Bytes: bytes.ToValidUTF8([]byte(text), []byte("\ufffd"))}
}

// fraction returns a DOUBLE, unless that would lose digits which the sender may have meant for a DECIMAL.
func fraction(text string, f float64) schema.Value {
	_, digits, _ := strings.Cut(text, ".")
	t, ok := schema.DecimalOf(decimal.MaxDigits, len(digits))
	var exact, rounded schema.Value
	if !ok || exact.Parse(t, []byte(text)) != nil {
		return schema.FloatValue(f)
	}
	is := func(places int) bool {
		return rounded.Parse(t, strconv.AppendFloat(nil, f, 'e', places, 64)) == nil &&
			schema.Compare(rounded, exact) == 0
	}
	// Some programs write every float with 17 digits. For a small one the last are surely noise.
	if is(-1) || math.Abs(f) < 1e9 && is(16) {
		return schema.FloatValue(f)
	}
	return exact
}

func (a *api) query(w http.ResponseWriter, r *http.Request) (any, error) {
	began, sent := time.Now(), queryRequest{List: defaultList}
	if err := readJSON(w, r, &sent); err != nil {
		return nil, err
	}
	request, timeout, err := sent.parse(a.db.Now())
	if err != nil {
		return nil, err
	}
	if e, ok := acceptedExport(r); ok {
		return nil, a.export(w, r, e, request, timeout, began)
	}
	if request.Progress == 0 {
		_, _, err := a.answer(w, r, request, timeout, began)
		return nil, err
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the first answers back
	request, more, err := a.answer(w, r, request, timeout, began)
	for more {
		_ = http.NewResponseController(w).Flush() // a client that has left cancels the next answer
		var failure error
		if request, more, failure = a.answer(w, r, request, timeout, time.Now()); failure != nil {
			writeJSON(w, map[string]client.Error{"error": a.describe(r, failure)})
		}
	}
	return nil, err
}

func (a *api) ownRows(w http.ResponseWriter, r *http.Request) (any, error) {
	began, params := time.Now(), r.URL.Query()
	source, err := grantOf(r).SourceFor(params.Get("source"))
	if err != nil {
		return nil, err
	}
	timeout, err := durationField(params.Get("timeout")).parse("timeout")
	if err != nil {
		return nil, err
	}
	request, err := db.OwnRows{
		Table: r.PathValue("table"), Source: source, Prefix: params.Get("prefix"), Presence: params.Get("presence"),
	}.Request(a.dbFor(r))
	if err != nil {
		return nil, err
	}
	result, err := a.dbFor(r).Exec(r.Context(), request, timeout)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	return nil, a.writeAnswer(w, r, result, began)
}

// answer writes one, and returns the request for a fresher one if that is to follow.
func (a *api) answer(
	w http.ResponseWriter, r *http.Request, request query.Request, timeout time.Duration, began time.Time,
) (next query.Request, more bool, err error) {
	result, err := a.db.ExecAs(r.Context(), grantOf(r), request, timeout)
	if err != nil {
		return next, false, err
	}
	defer result.Close()
	err = a.writeAnswer(w, r, result, began)
	if err == nil && result.Command == "" {
		next, more = result.Answer.Refinement()
	}
	return next, more, err
}
