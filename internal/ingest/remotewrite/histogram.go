package remotewrite

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/ingest/metric"
)

// The fields of a native histogram. Each side has its spans, and after those its deltas and its counts.
const (
	countInt = 1 + iota
	countFloat
	sumField
	schemaField
	_ // the threshold of zero
	zeroCountInt
	zeroCountFloat
	negativeSpans
	positiveSpans = 11
	timestamp     = 15
	customValues  = 16
)

// customSchema is that of a histogram whose bounds are listed.
const customSchema = -53

func (d *Decoder) histogram(message []byte) error {
	word := func(number protowire.Number) uint64 { return d.Last(message, number).Word }
	float := func(number protowire.Number) float64 { return math.Float64frombits(word(number)) }
	h := metric.Histogram{
		Time: micros(word(timestamp)), Count: float64(word(countInt)) + float(countFloat), Sum: new(float(sumField)),
	}
	if metric.IsStale(*h.Sum) {
		return nil
	}
	var sound bool
	switch scale := int(protowire.DecodeZigZag(word(schemaField))); {
	case scale == customSchema:
		// Empty buckets are left out, but every bound gets its series.
		bounds := d.Doubles(message, customValues)
		counts := make([]float64, len(bounds)+1)
		sound = d.side(message, positiveSpans, func(index int64, count float64) bool {
			fits := 0 <= index && index < int64(len(counts))
			if fits {
				counts[index] = count
			}
			return fits
		})
		for i, count := range counts {
			h.AddBounded(bounds, i, count)
		}
	case metric.IsScale(scale):
		h.AddZero(float64(word(zeroCountInt)) + float(zeroCountFloat))
		add := func(spans protowire.Number) bool {
			return d.side(message, spans, func(index int64, count float64) bool {
				h.AddExponential(scale, index, spans == negativeSpans, count)
				return true
			})
		}
		sound = add(negativeSpans) && add(positiveSpans)
	}
	if !sound {
		return d.Sink.Reject(&d.series, metric.ErrBuckets)
	}
	return h.Store(d.Sink, &d.series)
}

// side shows the buckets on one side of zero, and reports whether all were taken, and were as many as the spans say.
func (d *Decoder) side(message []byte, spans protowire.Number, take func(index int64, count float64) bool) bool {
	counts, sum := d.Doubles(message, spans+2), int64(0)
	for delta := range d.Varints(message, spans+1) {
		if sum += protowire.DecodeZigZag(delta); len(counts) > metric.MaxBuckets {
			return false
		}
		counts = append(counts, float64(sum))
	}
	var index int64
	for span := range d.Each(message, spans) {
		index += protowire.DecodeZigZag(d.Last(span, 1).Word)
		for range d.Last(span, 2).Word {
			if len(counts) == 0 || !take(index, counts[0]) {
				return false
			}
			index, counts = index+1, counts[1:]
		}
	}
	return len(counts) == 0
}
