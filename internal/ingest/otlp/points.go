package otlp

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/ingest/protobuf"
)

// The fields of each kind of point, beyond those that all have.
var (
	numberPoint    = message{"asDouble": {asDouble, double, nil}, "asInt": {asInt, fixed64, nil}}
	histogramPoint = message{
		"count": {pointCount, fixed64, nil}, "sum": {pointSum, double, nil}, "bucketCounts": {6, fixed64, nil},
		"explicitBounds": {7, double, nil}, "min": {11, double, nil}, "max": {12, double, nil},
	}
	exponentialPoint = message{
		"count": {pointCount, fixed64, nil}, "sum": {pointSum, double, nil}, "scale": {6, zigzag, nil},
		"zeroCount": {7, fixed64, nil}, "positive": {8, nested, buckets}, "negative": {9, nested, buckets},
		"min": {12, double, nil}, "max": {13, double, nil},
	}
	buckets      = message{"offset": {1, zigzag, nil}, "bucketCounts": {2, varint, nil}}
	summaryPoint = message{
		"count": {pointCount, fixed64, nil}, "sum": {pointSum, double, nil},
		"quantileValues": {6, nested, message{"quantile": {1, double, nil}, "value": {2, double, nil}}},
	}
)

func (d *metricDecoder) number(point []byte, micros int64) error {
	value := d.float(point, asDouble)
	if whole := d.Last(point, asInt); whole.Number != 0 {
		value = new(float64(int64(whole.Word)))
	}
	if value == nil {
		return d.sink.Reject(&d.series, errors.New("the point has no value"))
	}
	return d.sink.Add(&d.series, metric.Sample{Time: micros, Value: *value})
}

func (d *metricDecoder) newHistogram(point []byte, micros int64, fields message) metric.Histogram {
	return metric.Histogram{
		Time: micros, Count: float64(d.Last(point, pointCount).Word), Sum: d.float(point, pointSum),
		Min: d.float(point, fields["min"].number), Max: d.float(point, fields["max"].number),
	}
}

func (d *metricDecoder) histogram(point []byte, micros int64) error {
	h, buckets := d.newHistogram(point, micros, histogramPoint), 0
	bounds := d.Doubles(point, histogramPoint["explicitBounds"].number)
	for count := range d.Fixed64s(point, histogramPoint["bucketCounts"].number) {
		if buckets++; buckets <= len(bounds)+1 {
			h.AddBounded(bounds, buckets-1, float64(count))
		}
	}
	if buckets != len(bounds)+1 && buckets+len(bounds) > 0 {
		return d.sink.Reject(&d.series, metric.ErrBuckets)
	}
	return h.Store(d.sink, &d.series)
}

func (d *metricDecoder) exponential(point []byte, micros int64) error {
	field := func(name string) protobuf.Field { return d.Last(point, exponentialPoint[name].number) }
	h, scale := d.newHistogram(point, micros, exponentialPoint), int(protowire.DecodeZigZag(field("scale").Word))
	if !metric.IsScale(scale) {
		return d.sink.Reject(&d.series, metric.ErrBuckets)
	}
	h.AddZero(float64(field("zeroCount").Word))
	for _, side := range []string{"negative", "positive"} {
		counts := field(side).Bytes
		index := protowire.DecodeZigZag(d.Last(counts, buckets["offset"].number).Word)
		for count := range d.Varints(counts, buckets["bucketCounts"].number) {
			index++ // here a bucket has the number of its lower bound
			h.AddExponential(scale, index, side == "negative", float64(count))
		}
	}
	return h.Store(d.sink, &d.series)
}

func (d *metricDecoder) summary(point []byte, micros int64) error {
	float := func(message []byte, number protowire.Number) float64 {
		return math.Float64frombits(d.Last(message, number).Word)
	}
	parts := metric.NewParts(d.sink, &d.series, micros, "quantile")
	parts.Add("_count", float64(d.Last(point, pointCount).Word))
	parts.Add("_sum", float(point, pointSum))
	for quantile := range d.Each(point, summaryPoint["quantileValues"].number) {
		parts.AddLabelled("", float(quantile, 2), float(quantile, 1))
	}
	return parts.Err
}
