package remotewrite_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/ingest/remotewrite"
	pb "github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

func decode(v remotewrite.Version, request []byte) (string, error) {
	sink := new(pb.Sink)
	d := remotewrite.Decoder{Sink: sink, SourceLabel: "instance", Sender: []byte("self")}
	err := d.Decode(v, request)
	return strings.Join(sink.Lines, "\n"), err
}

var samples = []pb.Sample{
	{Series: "load job=node instance=a cpu=", Millis: 1000, Value: 0.5},
	{Series: "job:load job=node", Millis: -1, Value: -2},
	{Series: "up instance=a", Millis: 3, Value: metric.Stale},
	{Series: "twice a=1 a=2"}, {Series: "named __name__=again"}, {Series: " a=1"}, {Series: "binary a=\xff"},
}

const decodedSamples = `a: load{"instance":"a","job":"node"} 0.5 at 1000000
self: job:load{"job":"node"} -2 at -1000
a: up{"instance":"a"} stale at 3000
reject twice: label "a" is there twice
reject named: label "__name__" is there twice
reject : the series has no name
reject binary: label "a" is not valid UTF-8`

func histogram(fields ...[]byte) []byte {
	return pb.Bytes(1, pb.Labels("h"), pb.Bytes(4, append(fields, pb.Double(3, 9), pb.Varint(15, 1))...))
}

func span(side protowire.Number, offset, length int64) []byte {
	return pb.Bytes(side, pb.Zigzag(1, offset), pb.Varint(2, length))
}

var cases = map[string]struct {
	version remotewrite.Version
	request []byte
	want    string
}{
	"samples 1": {remotewrite.V1, pb.V1(samples...), decodedSamples},
	"samples 2": {remotewrite.V2, pb.V2(samples...), decodedSamples},
	"metadata 1": {
		remotewrite.V1,
		slices.Concat(pb.Bytes(3, pb.Varint(1, 1), pb.Bytes(2, "sent"), pb.Bytes(4, "So far."), pb.Bytes(5, "bytes")),
			pb.Bytes(1, pb.Labels("sent"), pb.Bytes(3, pb.Double(2, 1)))),
		"{sent counter bytes So far.}\nomit exemplars",
	},
	"metadata 2": {
		remotewrite.V2,
		slices.Concat(pb.Bytes(4, ""), pb.Bytes(4, "__name__"), pb.Bytes(4, "load"), pb.Bytes(4, "Now."),
			pb.Bytes(5, pb.Varint(1, 1), pb.Varint(1, 2), pb.Bytes(5, pb.Varint(1, 2), pb.Varint(3, 3))),
			pb.Bytes(5, pb.Bytes(1, "\x01\x02\x01"), pb.Bytes(2, "")),
			pb.Bytes(5, pb.Bytes(1, "\x01\x09"), pb.Bytes(2, ""))),
		"{load gauge  Now.}\nreject load: the series refers to a symbol that the request lacks, or to half a label\n" +
			"reject : the series refers to a symbol that the request lacks, or to half a label",
	},
	"an exponential histogram": {
		remotewrite.V1,
		histogram(pb.Varint(1, 10), pb.Zigzag(4, 0), pb.Double(5, 0.125), pb.Varint(6, 1),
			span(8, 1, 1), pb.Zigzag(9, 2), span(11, 0, 2), span(11, 1, 1), pb.Bytes(12, "\x02\x04\x00")),
		`self: h_count{} 10 at 1000
self: h_sum{} 9 at 1000
self: h_bucket{"le":"-2...-1"} 2 at 1000
self: h_bucket{"le":"0...0"} 1 at 1000
self: h_bucket{"le":"0.5...1"} 1 at 1000
self: h_bucket{"le":"1...2"} 3 at 1000
self: h_bucket{"le":"4...8"} 3 at 1000`,
	},
	"a histogram of floats with its own bounds": {
		remotewrite.V1,
		histogram(pb.Double(2, 2.5), pb.Zigzag(4, -53), span(11, 1, 2), pb.Double(13, 2), pb.Double(13, 0.5),
			pb.Double(16, 0.1), pb.Double(16, 5)),
		`self: h_count{} 2.5 at 1000
self: h_sum{} 9 at 1000
self: h_bucket{"le":"0.1"} 0 at 1000
self: h_bucket{"le":"5"} 2 at 1000
self: h_bucket{"le":"+Inf"} 2.5 at 1000`,
	},
	"a histogram that lacks counts": {
		remotewrite.V1, histogram(span(11, 0, 1<<31)), "reject h: the histogram's buckets are malformed",
	},
}

func TestRequests(t *testing.T) {
	for name, c := range cases {
		got, err := decode(c.version, c.request)
		if err != nil || got != c.want {
			t.Errorf("%s: %v\n%s\nwant\n%s", name, err, got, c.want)
		}
		if _, err := decode(c.version, c.request[:len(c.request)-1]); refusal.CodeOf(err) != refusal.BadRequest {
			t.Errorf("%s, cut short: %v", name, err)
		}
	}
	for v, other := range map[remotewrite.Version][]byte{
		remotewrite.V1: pb.V2(samples...), remotewrite.V2: pb.V1(samples...),
	} {
		_, err := decode(v, other)
		if err == nil || !strings.Contains(err.Error(), "needs the Content-Type") {
			t.Errorf("the other version as %s: %v", v, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range cases {
		f.Add(c.request)
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		for _, v := range []remotewrite.Version{remotewrite.V1, remotewrite.V2} {
			_, err := decode(v, request)
			if err != nil && refusal.CodeOf(err) == refusal.Internal {
				t.Errorf("not a refusal: %v", err)
			}
		}
	})
}
