package httpapi

import (
	"bytes"
	"net/http"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
)

// heldBytes is how much of an answer is gathered before it is sent. Until the first
// is sent, an error can still have its own status.
const heldBytes = 256 << 10

// writeAnswer streams a result. It returns an error only if it has written nothing.
func (a *api) writeAnswer(w http.ResponseWriter, r *http.Request, result *db.Result, began time.Time) error {
	// A client that stops reading must not hold its snapshot for longer than the query may run.
	_ = http.NewResponseController(w).SetWriteDeadline(result.Deadline.Add(drainTime)) // not every writer has deadlines

	answer, columns := result.Answer, []client.Column{}
	if answer != nil {
		for _, c := range answer.Columns {
			columns = append(columns, client.Column(c))
		}
	}
	out := append(appendJSON([]byte(`{"columns":`), columns), `,"rows":[`...)
	started := false
	for separator := "["; answer != nil && answer.Next(); separator = ",[" {
		out = append(out, separator...)
		for i := range columns {
			out = append(answer.AppendJSON(out, i), ',')
		}
		if out[len(out)-1] = ']'; len(out) >= heldBytes {
			if _, err := w.Write(out); err != nil {
				panic(http.ErrAbortHandler)
			}
			out, started = out[:0], true
		}
	}
	if answer != nil && answer.Err() != nil {
		if !started {
			return answer.Err()
		}
		// The JSON is left open and the connection broken, so that no client takes these rows for all.
		_, _ = w.Write(appendJSON(append(out, `],"error":`...), a.describe(r, answer.Err())))
		_ = http.NewResponseController(w).Flush()
		if r.Header.Get("Origin") != "" {
			// A browser drops what it has not yet read when a connection breaks, so it gets time to read the error.
			select {
			case <-r.Context().Done():
			case <-time.After(drainTime):
			}
		}
		panic(http.ErrAbortHandler)
	}
	fields := appendJSON(nil, summarize(result, began))[1:]
	_, _ = w.Write(append(append(append(out, "],"...), fields...), '\n')) // a client that has left needs no reply
	return nil
}

func appendJSON(dst []byte, value any) []byte {
	buf := bytes.NewBuffer(dst)
	writeJSON(buf, value)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func summarize(result *db.Result, began time.Time) client.Summary {
	elapsed := time.Since(began)
	s := client.Summary{Missed: []string{}, Stats: client.Stats{ElapsedMS: milliseconds(elapsed)}}
	a := result.Answer
	if result.Command != "" {
		s.Command, s.Affected, s.Late = result.Command, result.Receipt.Rows, result.Receipt.Late
		s.Superseded = result.Receipt.Superseded
		s.Snapshot = client.Snapshot{Seq: int64(result.Receipt.Seq), AsOf: recency.At(time.Now()).Time()}
		return s
	}
	s.Snapshot, s.Report = a.Snapshot.Public(), a.Report.Public()
	s.Stats.ReportMS, s.Stats.PredictedMS = milliseconds(a.Stats.Reporting), milliseconds(a.Stats.Predicted)
	files := a.Stats.Files
	s.Stats.Files = client.FileCounts{
		Authority: files.Authority, Merged: files.Merged, Sorted: files.Sorted, Unsorted: files.Unsorted,
	}
	if a.MissedTarget(elapsed - result.Waited) {
		s.Missed = append(s.Missed, "target_latency")
	}
	s.Missed = append(s.Missed, a.Missed...)
	return s
}
