// Package remotewrite decodes the requests of Prometheus's remote write, in its versions 1 and 2.
package remotewrite

import (
	"errors"
	"fmt"
	"math"
	"mime"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/ingest/protobuf"
)

// Version is the name of a request's message.
type Version string

// The versions.
const (
	V1 Version = "prometheus.WriteRequest"
	V2 Version = "io.prometheus.write.v2.Request"
)

// VersionOf reads a Content-Type. Senders of the first version put all kinds of things there.
func VersionOf(contentType string) (Version, error) {
	_, parameters, _ := mime.ParseMediaType(contentType)
	switch v := Version(parameters["proto"]); v {
	case "", V1:
		return V1, nil
	case V2:
		return V2, nil
	default:
		return "", fmt.Errorf("the message %s is not %s or %s", refusal.Excerpt(string(v)), V1, V2)
	}
}

// Decoder decodes one request.
type Decoder struct {
	Sink metric.Sink
	// SourceLabel names a series' source. One that lacks it is the Sender's.
	SourceLabel string
	Sender      []byte

	// Samples and Histograms count those that were given to the sink, and not rejected.
	Samples, Histograms int64

	protobuf.Reader
	series  metric.Series
	symbols [][]byte
}

// maxSymbols bounds their memory, since an empty one takes two bytes of a request.
const maxSymbols = 1 << 21

// The fields of a request, and of its TimeSeries.
const (
	seriesV1, metadataV1, symbolsV2, seriesV2 = 1, 3, 4, 5

	labelsField, samplesField, metadataV2 = 1, 2, 5
)

// Decode gives the sink all that a request has. After an error, the sink must be discarded.
func (d *Decoder) Decode(v Version, request []byte) error {
	if v == V2 {
		d.decodeV2(request)
	} else {
		d.decodeV1(request)
	}
	if errors.Is(d.Err, protobuf.ErrMalformed) {
		return refusal.Errorf(refusal.BadRequest, "%w", d.Err)
	}
	return d.Err
}

func (d *Decoder) decodeV1(request []byte) {
	for f := range d.Fields(request) {
		switch f.Number {
		case seriesV1:
			d.fail(d.seriesV1(f.Bytes))
		case metadataV1:
			d.fail(d.Sink.Describe(metric.Metadata{
				Name: d.Last(f.Bytes, 2).Bytes, Type: typeName(d.Last(f.Bytes, 1).Word),
				Unit: d.Last(f.Bytes, 5).Bytes, Help: d.Last(f.Bytes, 4).Bytes,
			}))
		case seriesV2:
			d.fail(errWrongVersion(V2))
		}
	}
}

// Each version leaves the other's fields unused, so a wrong Content-Type would else lose all in silence.
func errWrongVersion(v Version) error {
	return refusal.Errorf(refusal.BadRequest, "the body needs the Content-Type application/x-protobuf;proto=%s", v)
}

func (d *Decoder) fail(err error) {
	if d.Err == nil {
		d.Err = err
	}
}

func (d *Decoder) seriesV1(message []byte) error {
	d.series.Reset()
	message = d.shortLabels(message)
	for pair := range d.Each(message, labelsField) {
		d.addLabel(d.Last(pair, 1).Bytes, d.Last(pair, 2).Bytes)
	}
	return d.points(message, 4, 3, nil)
}

// shortLabels takes those that a TimeSeries starts with and whose sizes are single bytes, and returns the rest of it.
// They are most of a request.
func (d *Decoder) shortLabels(m []byte) []byte {
	const first, second = 1<<3 | byte(protowire.BytesType), 2<<3 | byte(protowire.BytesType)
	for len(m) > 4 && m[0] == first && m[1] < 0x80 && m[2] == first {
		nameEnd, end := 4+int(m[3]), 2+int(m[1])
		if end > len(m) || nameEnd+2 > end || m[nameEnd] != second || nameEnd+2+int(m[nameEnd+1]) != end {
			break
		}
		d.addLabel(m[4:nameEnd], m[nameEnd+2:end])
		m = m[end:]
	}
	return m
}

func (d *Decoder) addLabel(name, value []byte) {
	switch s := &d.series; {
	case len(value) == 0: // to Prometheus that is no label
	case string(name) != "__name__":
		s.AddLabel(name, value)
	case s.Name == nil:
		s.Name = value
	default: // for Check to find twice
		s.AddLabel(name, s.Name)
		s.AddLabel(name, value)
	}
}

func (d *Decoder) decodeV2(request []byte) {
	for f := range d.Fields(request) {
		switch {
		case f.Number == seriesV1:
			d.fail(errWrongVersion(V1))
		case f.Number != symbolsV2:
		case len(d.symbols) == maxSymbols:
			d.fail(refusal.Errorf(refusal.TooLarge, "a request has at most %d symbols", maxSymbols))
		default:
			d.symbols = append(d.symbols, f.Bytes)
		}
	}
	for message := range d.Each(request, seriesV2) {
		d.fail(d.seriesV2(message))
	}
}

var errReferences = errors.New("the series refers to a symbol that the request lacks, or to half a label")

func (d *Decoder) seriesV2(message []byte) error {
	d.series.Reset()
	var problem error
	symbol := func(reference uint64) []byte {
		if reference < uint64(len(d.symbols)) {
			return d.symbols[reference]
		}
		problem = errReferences
		return nil
	}
	var name []byte
	var half bool
	for reference := range d.Varints(message, labelsField) {
		if half = !half; half {
			name = symbol(reference)
		} else {
			d.addLabel(name, symbol(reference))
		}
	}
	if half {
		problem = errReferences
	}
	if said := d.Last(message, metadataV2).Bytes; len(said) > 0 {
		m := metric.Metadata{
			Name: d.series.Name, Type: typeName(d.Last(said, 1).Word),
			Unit: symbol(d.Last(said, 4).Word), Help: symbol(d.Last(said, 3).Word),
		}
		d.fail(d.Sink.Describe(m))
	}
	return d.points(message, 3, 4, problem)
}

var typeNames = [][]byte{
	nil, []byte("counter"), []byte("gauge"), []byte("histogram"), []byte("gaugehistogram"), []byte("summary"),
	[]byte("info"), []byte("stateset"),
}

func typeName(number uint64) []byte {
	if number < uint64(len(typeNames)) {
		return typeNames[number]
	}
	return nil
}

// points takes a TimeSeries whose labels have been read, perhaps with a problem. The versions number its fields apart.
func (d *Decoder) points(message []byte, histograms, exemplars protowire.Number, problem error) (err error) {
	s := &d.series
	if s.Source = s.Label(d.SourceLabel); s.Source == nil {
		s.Source, s.Unowned = d.Sender, true
	}
	s.Seal()
	for f := range d.Fields(message) {
		switch {
		case f.Number == exemplars:
			d.Sink.Omit("exemplars")
			continue
		case f.Number != samplesField && f.Number != histograms:
			continue
		case problem != nil:
			err = d.Sink.Reject(s, problem)
		case f.Number == samplesField:
			err = d.counting(&d.Samples, func() error { return d.Sink.Add(s, d.sample(f.Bytes)) })
		default:
			err = d.counting(&d.Histograms, func() error { return d.histogram(f.Bytes) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Decoder) counting(stored *int64, add func() error) error {
	before := d.Sink.Rejected()
	err := add()
	if d.Sink.Rejected() == before {
		*stored++
	}
	return err
}

func (d *Decoder) sample(message []byte) (s metric.Sample) {
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			s.Value = math.Float64frombits(f.Word)
		case 2:
			s.Time = micros(f.Word)
		}
	}
	return s
}

// micros leaves a time that is out of range so.
func micros(milliseconds uint64) int64 {
	const most = math.MaxInt64 / 1000
	return max(-most, min(int64(milliseconds), most)) * 1000
}
