// Package metrictest writes the requests of Prometheus's remote write, and other protobuf, for tests and benchmarks.
package metrictest

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Bytes returns a field that holds a text, or the fields of a message.
func Bytes[T string | []byte](number protowire.Number, content ...T) []byte {
	var joined []byte
	for _, part := range content {
		joined = append(joined, part...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), joined)
}

// Varint returns a field of that kind.
func Varint(number protowire.Number, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(n))
}

// Zigzag returns a field of that kind.
func Zigzag(number protowire.Number, n int64) []byte {
	return Varint(number, int64(protowire.EncodeZigZag(n)))
}

// Double returns a field of that kind.
func Double(number protowire.Number, f float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, number, protowire.Fixed64Type), math.Float64bits(f))
}

// Sample is one of a series that is written as its name and labels, such as "up instance=a job=node".
type Sample struct {
	Series string
	Millis int64
	Value  float64
}

func (s Sample) field() []byte { return Bytes(2, Double(1, s.Value), Varint(2, s.Millis)) }

func labelsOf(series string) (labels [][2]string) {
	for pair := range strings.SplitSeq("__name__="+series, " ") {
		name, value, _ := strings.Cut(pair, "=")
		labels = append(labels, [2]string{name, value})
	}
	return labels
}

// Label returns a field of a TimeSeries of version 1.
func Label(name, value string) []byte { return Bytes(1, Bytes(1, name), Bytes(2, value)) }

// Labels returns all of those for a series.
func Labels(series string) (fields []byte) {
	for _, l := range labelsOf(series) {
		fields = append(fields, Label(l[0], l[1])...)
	}
	return fields
}

// V1 returns a request of version 1 that is not compressed. Like Prometheus's, it has a TimeSeries for each sample.
func V1(samples ...Sample) (request []byte) {
	for _, s := range samples {
		request = append(request, Bytes(1, Labels(s.Series), s.field())...)
	}
	return request
}

// V2 is V1 for version 2.
func V2(samples ...Sample) (request []byte) {
	symbols := []string{""}
	for _, s := range samples {
		var references []byte
		for _, l := range labelsOf(s.Series) {
			for _, symbol := range l {
				if !slices.Contains(symbols, symbol) {
					symbols = append(symbols, symbol)
				}
				references = protowire.AppendVarint(references, uint64(slices.Index(symbols, symbol)))
			}
		}
		request = append(request, Bytes(5, Bytes(1, references), s.field())...)
	}
	for _, symbol := range symbols {
		request = append(request, Bytes(4, symbol)...)
	}
	return request
}
