package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/exp/api/remote"
	v2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"
)

// sendSeries sends a sample and two native histograms in each batch, by version 2 of remote write.
func sendSeries(ctx context.Context, url, token string) error {
	api, err := remote.NewAPI(strings.Replace(url, "://", "://me:"+token+"@", 1),
		remote.WithAPIHTTPClient(&http.Client{Timeout: time.Minute}),
		remote.WithAPIBackoff(remote.BackoffConfig{Min: time.Millisecond, Max: time.Second, MaxRetries: 60}))
	if err != nil {
		return err
	}
	for n := range int64(batches) {
		written, err := api.Write(ctx, remote.WriteV2MessageType, remote.WriteModeNone, request(start.UnixMilli()+n))
		if err != nil {
			return err
		}
		if written.Samples != 1 || written.Histograms != 2 || written.Exemplars != 0 {
			return fmt.Errorf("the server has written %+v", written)
		}
	}
	return nil
}

func request(millis int64) *v2.Request {
	const customBuckets = -53
	symbols := v2.NewSymbolTable()
	named := func(name string) []uint32 {
		return symbols.SymbolizeLabels([]string{"__name__", name, "code", "200", "instance", "m0"}, nil)
	}
	series := []*v2.TimeSeries{{
		LabelsRefs: named("paid"), Samples: []*v2.Sample{{Value: 1.5, Timestamp: millis}},
		Exemplars: []*v2.Exemplar{{Value: 1, Timestamp: millis}},
		Metadata: &v2.Metadata{
			Type:    v2.Metadata_METRIC_TYPE_COUNTER,
			HelpRef: symbols.Symbolize("Money."), UnitRef: symbols.Symbolize("euros"),
		},
	}, {
		LabelsRefs: named("listed"), Histograms: []*v2.Histogram{{
			Timestamp: millis, Count: &v2.Histogram_CountFloat{CountFloat: 6}, Sum: 20, Schema: customBuckets,
			CustomValues: []float64{0.5, 2}, PositiveSpans: []*v2.BucketSpan{{Length: 3}},
			PositiveCounts: []float64{1, 2, 3},
		}},
	}, {
		LabelsRefs: named("native"), Histograms: []*v2.Histogram{{
			Timestamp: millis, Count: &v2.Histogram_CountInt{CountInt: 10}, Sum: 30, Schema: -1,
			ZeroCount: &v2.Histogram_ZeroCountInt{ZeroCountInt: 2}, ZeroThreshold: 0.125,
			NegativeSpans: []*v2.BucketSpan{{Length: 1}}, NegativeDeltas: []int64{1},
			PositiveSpans:  []*v2.BucketSpan{{Offset: 1, Length: 1}, {Offset: 1, Length: 1}},
			PositiveDeltas: []int64{3, 1},
		}},
	}}
	return &v2.Request{Symbols: symbols.Symbols(), Timeseries: series}
}
