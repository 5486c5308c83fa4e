package schema

import "slices"

// The view that joins Samples and Series.
const (
	MetricsName = "metrics"
	MetricsSQL  = "SELECT time, instance, name, labels, value " +
		"FROM samples JOIN series USING (name, instance, series_id)"
)

// The columns of Samples. Series starts with the same three, which name a series, and then has its labels.
const (
	MetricName = iota
	MetricInstance
	MetricSeries
	SampleTime
	SampleValue

	SeriesLabels = SampleTime
)

var seriesKey = []Column{
	{Name: "name", Type: Text}, {Name: "instance", Type: Text}, {Name: "series_id", Type: BigInt},
}

// These are the tables in which metrics are kept, as they are made. They are then like a user's own.
var (
	Samples = &Table{
		Name: "samples", Key: []int{MetricName, MetricInstance, MetricSeries, SampleTime},
		Columns: slices.Concat(seriesKey,
			[]Column{{Name: "time", Type: Timestamp}, {Name: "value", Type: Double, NotNull: true}}),
		Source: MetricInstance, Time: SampleTime,
	}
	Series = &Table{
		Name: "series", Key: []int{MetricName, MetricInstance, MetricSeries},
		Columns: slices.Concat(seriesKey, []Column{{Name: "labels", Type: JSON, NotNull: true}}),
		Source:  MetricInstance, Time: None,
	}
	// MetricMetadata has what senders have said of each name. All of it is the key, so none can undo another's.
	MetricMetadata = &Table{
		Name: "metric_metadata", Key: []int{0, 1, 2, 3}, Source: None, Time: None,
		Columns: []Column{
			{Name: "name", Type: Text}, {Name: "type", Type: Text}, {Name: "unit", Type: Text},
			{Name: "help", Type: Text},
		},
	}
)

// Extends reports whether a table, which may be nil, has the columns, key, source and time of another.
// It may have more columns.
func (t *Table) Extends(base *Table) bool {
	alike := func(a, b Column) bool { return a.Name == b.Name && a.Type == b.Type && a.NotNull == b.NotNull }
	return t != nil && len(t.Columns) >= len(base.Columns) &&
		slices.EqualFunc(t.Columns[:len(base.Columns)], base.Columns, alike) &&
		slices.Equal(t.Key, base.Key) && t.Source == base.Source && t.Time == base.Time
}

// Parts are the tables behind the view of metrics.
type Parts struct{ Samples, Series *Table }

// NewMetrics returns the view of two tables, or nil unless they are those of metrics.
//
// A series never changes, and comes no later than its first sample. So the view changes just as a table would
// that had the labels in each row, and it is analysed as that.
func NewMetrics(samples, series *Table) *Table {
	if !samples.Extends(Samples) || !series.Extends(Series) {
		return nil
	}
	return &Table{
		ID: samples.ID, Name: MetricsName, Source: 1, Time: 0, Parts: &Parts{samples, series},
		Columns: []Column{
			{Name: "time", Type: Timestamp, NotNull: true}, {Name: "instance", Type: Text},
			{Name: "name", Type: Text, NotNull: true}, Series.Columns[SeriesLabels], Samples.Columns[SampleValue],
		},
	}
}

// VouchedAs returns the name of the table whose sources and recency this one has. Series come with their samples.
func (t *Table) VouchedAs() string {
	if t.Name == Series.Name && t.Extends(Series) {
		return Samples.Name
	}
	return t.Name
}

// Written returns the table whose uploads change this one, which may be nil.
func (t *Table) Written() *Table {
	if t != nil && t.Parts != nil {
		return t.Parts.Samples
	}
	return t
}
