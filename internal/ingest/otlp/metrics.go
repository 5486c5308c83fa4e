package otlp

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/ingest/protobuf"
)

// The fields of a Metric, and of what has its points.
const (
	metricName, metricHelp, metricUnit = 1, 2, 3

	gauge, sum, histogram, exponential, summary = 5, 7, 9, 10, 11

	dataPoints, temporality, isMonotonic = 1, 2, 3
	delta, cumulative                    = 1, 2
)

// Some fields of points. A number has the first two of its value, and the others those of their count and sum.
const (
	pointTime, asDouble, asInt, pointCount, pointSum = 3, 4, 6, 4, 5

	noRecordedValue = 1
)

// instrument is a kind of metric, and where its points have what all kinds have.
type instrument struct {
	name                         string
	attributes, flags, exemplars protowire.Number
	// temporal is set if the points are either totals or changes.
	temporal bool
	store    func(d *metricDecoder, point []byte, micros int64) error
}

var instruments = map[protowire.Number]instrument{
	gauge:       {"gauge", 7, 8, 5, false, (*metricDecoder).number},
	sum:         {"counter", 7, 8, 5, true, (*metricDecoder).number},
	histogram:   {"histogram", 9, 10, 8, true, (*metricDecoder).histogram},
	exponential: {"histogram", 1, 10, 11, true, (*metricDecoder).exponential},
	summary:     {"summary", 7, 8, 0, false, (*metricDecoder).summary},
}

// Metrics is that signal.
var Metrics = Signal{rejected: "rejectedDataPoints", request: message{"resourceMetrics": {1, nested, message{
	"resource": {1, nested, resourceMessage},
	"scopeMetrics": {2, nested, message{"scope": {1, nested, scopeMessage}, "metrics": {2, nested, message{
		"name": {metricName, text, nil}, "description": {metricHelp, text, nil}, "unit": {metricUnit, text, nil},
		"gauge": pointsOf(gauge, numberPoint), "sum": pointsOf(sum, numberPoint),
		"histogram": pointsOf(histogram, histogramPoint), "summary": pointsOf(summary, summaryPoint),
		"exponentialHistogram": pointsOf(exponential, exponentialPoint),
	}}}},
}}}}

func pointsOf(number protowire.Number, own message) member {
	i := instruments[number]
	point := message{
		"attributes": {i.attributes, nested, keyValue}, "timeUnixNano": {pointTime, fixed64, nil},
		"flags": {i.flags, varint, nil},
	}
	if maps.Copy(point, own); i.exemplars != 0 {
		point["exemplars"] = member{i.exemplars, nested, nil}
	}
	return member{number, nested, message{
		"dataPoints": {dataPoints, nested, point}, "aggregationTemporality": {temporality, varint, nil},
		"isMonotonic": {isMonotonic, varint, nil},
	}}
}

// metricDecoder gives a series the attributes of its resource, its scope and its point as labels,
// since it takes all three to tell it from others.
type metricDecoder struct {
	reader
	sink   metric.Sink
	series metric.Series
	// outer has the labels of the resource and of the scope.
	outer []metric.Label
	// taken has the nanoseconds of the metric's points so far.
	taken map[instant]uint64
}

type instant struct {
	series xxh3.Uint128
	micros int64
}

// DecodeMetrics gives a sink all that a request in protobuf has. A resource that names no source is the sender's.
// After an error, the sink must be discarded.
func DecodeMetrics(request []byte, sourceField string, sender []byte, sink metric.Sink) error {
	d := &metricDecoder{sink: sink, taken: map[instant]uint64{}}
	for resource := range d.Each(request, 1) {
		attributes := d.resource(resource)
		d.series.Source = d.source(attributes, sourceField)
		if d.series.Unowned = d.series.Source == nil; d.series.Unowned {
			d.series.Source = sender
		}
		shared := d.appendLabels(nil, "", attributes)
		for scope := range d.Each(resource, 2) {
			d.outer = append(slices.Clip(shared), d.scopeLabels(d.Last(scope, 1).Bytes)...)
			for m := range d.Each(scope, 2) {
				if err := d.metric(m); err != nil {
					return err
				}
			}
		}
	}
	if d.Err != nil {
		return refusal.Errorf(refusal.BadRequest, "%w", d.Err)
	}
	return nil
}

// appendLabels leaves it to the sink to refuse those that are too many.
func (d *metricDecoder) appendLabels(dst []metric.Label, prefix string, attributes []attribute) []metric.Label {
	for _, a := range attributes[:min(len(attributes), metric.MaxLabels+1)] {
		dst = append(dst, metric.Label{
			Name: append([]byte(prefix), charset.Mend(a.key)...), Value: d.appendText(nil, a.value),
		})
	}
	return dst
}

func (d *metricDecoder) scopeLabels(scope []byte) (labels []metric.Label) {
	const prefix = "otel_scope_"
	for i, name := range []string{"name", "version"} {
		if value := d.Last(scope, protowire.Number(1+i)).Bytes; len(value) > 0 {
			labels = append(labels, metric.Label{Name: []byte(prefix + name), Value: charset.Mend(value)})
		}
	}
	return d.appendLabels(labels, prefix, d.attributes(nil, scope, 3))
}

func (d *metricDecoder) metric(message []byte) error {
	var data protobuf.Field
	for f := range d.Fields(message) {
		if _, known := instruments[f.Number]; known {
			data = f
		}
	}
	i, known := instruments[data.Number]
	if !known {
		return nil
	}
	d.series.Name = d.Last(message, metricName).Bytes
	var problem error
	switch how := d.Last(data.Bytes, temporality).Word; {
	case !i.temporal:
	case how == delta && len(d.series.Name) > 0: // under its own name, lest anyone take the rate of what is no total
		d.series.Name, i.name = append(slices.Clip(d.series.Name), "_delta"...), "delta"
	case how != cumulative && how != delta:
		problem = errors.New("the metric does not say whether it is cumulative or a delta")
	case data.Number == sum && d.Last(data.Bytes, isMonotonic).Word == 0:
		i.name = instruments[gauge].name
	}
	clear(d.taken)
	for point := range d.Each(data.Bytes, dataPoints) {
		if err := d.point(i, point, problem); err != nil {
			return err
		}
	}
	return d.sink.Describe(metric.Metadata{
		Name: d.series.Name, Type: []byte(i.name),
		Unit: d.Last(message, metricUnit).Bytes, Help: d.Last(message, metricHelp).Bytes,
	})
}

func (d *metricDecoder) point(i instrument, point []byte, problem error) error {
	s := &d.series
	s.Labels = d.appendLabels(s.Labels[:0], "", d.attributes(nil, point, i.attributes))
	own := s.Labels
	for _, l := range d.outer {
		if slices.ContainsFunc(own, func(other metric.Label) bool { return bytes.Equal(other.Name, l.Name) }) {
			l.Name = append([]byte("resource."), l.Name...)
		}
		s.AddLabel(l.Name, l.Value)
	}
	if s.Seal(); d.Last(point, i.exemplars).Number != 0 {
		d.sink.Omit("exemplars")
	}
	nanos := d.Last(point, pointTime).Word
	switch {
	case problem != nil:
		return d.sink.Reject(s, problem)
	case nanos == 0:
		return d.sink.Reject(s, errors.New("the point has no time"))
	case d.Last(point, i.flags).Word&noRecordedValue != 0:
		return d.sink.Add(s, metric.Sample{Time: int64(nanos / 1000), Value: metric.Stale})
	}
	return i.store(d, point, d.place(nanos))
}

// place returns a point's time in microseconds, or the next that is free if another of its series has that one.
func (d *metricDecoder) place(nanos uint64) int64 {
	for at := (instant{d.series.Key, int64(nanos / 1000)}); ; at.micros++ {
		other, taken := d.taken[at]
		if !taken || other == nanos || at.micros > int64(nanos/1000)+1000 {
			d.taken[at] = nanos
			return at.micros
		}
	}
}

// float returns nil if a message lacks the field.
func (d *metricDecoder) float(message []byte, number protowire.Number) *float64 {
	if f := d.Last(message, number); f.Number != 0 {
		return new(math.Float64frombits(f.Word))
	}
	return nil
}
