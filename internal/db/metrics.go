package db

import (
	"errors"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// MetricWriter is the metric.Sink of an upload. A series' row goes into the upload with its sample,
// unless this server has seen it committed to that very table.
type MetricWriter struct {
	upload  *Upload
	samples *Appender
	series  *onceWriter
	// metadata is nil until it is needed.
	metadata *onceWriter
	row      []schema.Value
	text     []byte
}

// Metrics returns the upload's writer of metrics, and makes their tables if need be. Call it once.
func (u *Upload) Metrics() (*MetricWriter, error) {
	samples, err := u.makeExactly(schema.Samples)
	if err != nil {
		return nil, err
	}
	series, err := u.makeExactly(schema.Series)
	if err != nil {
		return nil, err
	}
	if u.db.exists(schema.MetricsName) || u.db.views.entries(schema.MetricsName) != nil {
		u.db.warnOnce("your own table or view metrics hides the one that joins samples and series; rename it")
	}
	u.vouches.byRows = true
	return &MetricWriter{
		upload: u, samples: samples, series: u.newOnceWriter(series, &u.db.knownSeries),
		row: make([]schema.Value, len(samples.table.Columns)),
	}, nil
}

// makeExactly is Make for a table that must have its columns.
// Its refusals are worth a retry, so that senders keep their samples until an admin has made way.
func (u *Upload) makeExactly(t *schema.Table) (*Appender, error) {
	old := u.db.Tables().ByName(t.Name)
	if old != nil && !old.Extends(t) {
		return nil, noRoom("metrics are kept in a table %s, but the one of that name is defined otherwise; "+
			"copy its rows to another with CREATE TABLE … AS, and drop it", t.Name)
	}
	a, err := u.Make(t)
	switch {
	case errors.Is(err, ErrUnmade):
		return nil, noRoom("metrics have no place: %s", err.Error())
	case err == nil && !a.table.Extends(t):
		return nil, storage.ErrRedefined
	}
	return a, err
}

// Add implements metric.Sink.
func (w *MetricWriter) Add(s *metric.Series, sample metric.Sample) error {
	if metric.IsStale(sample.Value) {
		return w.end(s, sample.Time)
	}
	isNew := w.series.lacks(s.Key)
	if isNew {
		if err := errors.Join(s.Check(), w.checkRoom(s)); err != nil {
			return w.reject(s, &sample, err)
		}
	}
	a, row := w.samples, w.row
	row[schema.MetricName] = schema.Value{Type: schema.Text, Bytes: s.Name}
	row[schema.MetricInstance] = schema.Value{Type: schema.Text, Bytes: s.Source}
	row[schema.MetricSeries] = schema.IntValue(int64(s.Key.Lo))
	row[schema.SampleTime] = schema.Value{Type: schema.Timestamp, Word: sample.Time}
	row[schema.SampleValue] = schema.FloatValue(sample.Value)
	a.decoder.FillNulls(row)
	// A reject has no fields, since a retry would store the sample without its series.
	decoded, problem := a.decoder.DecodeValues(row, false, 0)
	if problem == nil && isNew {
		var err error
		w.text = s.AppendLabels(w.text[:0])
		labels := schema.Value{Type: schema.JSON, Bytes: w.text}
		if problem, err = w.series.add(s.Key, row[0], row[1], row[2], labels); err != nil {
			return err
		}
	}
	switch {
	case problem != nil:
		return w.reject(s, &sample, problem.Cause)
	case s.IsHearsay(sample.Value):
		return a.AppendAbout(row)
	}
	return a.add(decoded)
}

// end takes a stale marker. That on up says that Prometheus no longer has the target.
func (w *MetricWriter) end(s *metric.Series, at int64) error {
	if string(s.Name) != metric.Target || s.Unowned || w.upload.options.By.SpeakFor(s.Source) != nil {
		return nil //nolint:nilerr // a marker is no row, so one for another's source leaves no reject
	}
	return w.samples.End(s.Source, recency.Instant(at))
}

func (w *MetricWriter) checkRoom(s *metric.Series) error {
	if limit := w.upload.db.limits.Series; !w.series.hasRoom(limit) {
		return fmt.Errorf("the server has room for %d series that are in use, and %s would be one more",
			limit, refusal.Excerpt(s.Name))
	}
	return nil
}

// Reject implements metric.Sink.
func (w *MetricWriter) Reject(s *metric.Series, cause error) error { return w.reject(s, nil, cause) }

func (w *MetricWriter) reject(s *metric.Series, sample *metric.Sample, cause error) error {
	w.text = s.AppendLabels(append(w.text[:0], s.Name[:min(len(s.Name), 1<<10)]...))
	if sample != nil {
		w.text = fmt.Appendf(w.text, " %v %s", sample.Value, time.UnixMicro(sample.Time).UTC().Format(time.RFC3339Nano))
	}
	content := w.upload.content
	return w.upload.Reject(w.samples.table.Name, string(s.Source), content.Rows+content.Rejected+1, w.text, cause)
}

// Rejected implements metric.Sink.
func (w *MetricWriter) Rejected() int64 { return w.upload.content.Rejected }

// Describe implements metric.Sink.
func (w *MetricWriter) Describe(m metric.Metadata) error {
	if len(m.Name) == 0 || len(m.Type)+len(m.Unit)+len(m.Help) == 0 {
		return nil
	}
	if w.metadata == nil {
		w.metadata = w.openMetadata()
	}
	values := [...]schema.Value{{Bytes: m.Name}, {Bytes: m.Type}, {Bytes: m.Unit}, {Bytes: m.Help}}
	w.text = w.text[:0]
	for i := range values {
		values[i].Type, w.text = schema.Text, append(append(w.text, values[i].Bytes...), 0xff)
	}
	key := xxh3.Hash128(w.text)
	if w.metadata.Appender == nil || !w.metadata.lacks(key) {
		return nil
	}
	if !w.metadata.hasRoom(w.upload.db.limits.Series) {
		w.Omit("the metadata of yet more names")
		return nil
	}
	problem, err := w.metadata.add(key, values[:]...)
	if problem != nil {
		w.Omit("metadata that is not valid UTF-8, or is too long")
	}
	return err
}

// openMetadata returns a writer with no appender if metadata has no place. That is no reason to refuse samples.
func (w *MetricWriter) openMetadata() *onceWriter {
	u := w.upload
	if u.options.By.Bound() {
		w.Omit("metadata from a token that is bound to its sources")
		return &onceWriter{}
	}
	a, err := u.makeExactly(schema.MetricMetadata)
	if err != nil {
		w.Omit("metadata, for which the table " + schema.MetricMetadata.Name + " is not available")
		return &onceWriter{}
	}
	return u.newOnceWriter(a, &u.db.knownMetadata)
}

// Omit implements metric.Sink.
func (w *MetricWriter) Omit(what string) {
	w.upload.db.warnOnce("a sender of metrics has sent what is not stored: " + what)
}

// Shard says that other requests carry the same stretch of time for the same sources, and may come later.
// The upload then vouches no further than the earliest of its samples from each.
func (w *MetricWriter) Shard() { w.upload.vouches.sharded = true }

func (db *DB) warnOnce(text string) {
	if _, warned := db.warned.LoadOrStore(text, true); !warned {
		db.watches.Log.Warn(text)
	}
}
