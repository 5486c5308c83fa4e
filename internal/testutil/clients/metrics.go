package main

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	data "go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
)

// sendMetrics sends a point of each kind in each batch.
func sendMetrics(ctx context.Context, url, token string) error {
	exporter, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(url+"/v1/metrics"),
		otlpmetrichttp.WithHeaders(map[string]string{"Authorization": "Bearer " + token}),
		otlpmetrichttp.WithCompression(otlpmetrichttp.GzipCompression), otlpmetrichttp.WithTimeout(time.Minute),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{
			Enabled: true, InitialInterval: time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: time.Minute,
		}))
	if err != nil {
		return err
	}
	for n := range batches {
		err = errors.Join(err, exporter.Export(ctx, &data.ResourceMetrics{
			Resource: resource.NewSchemaless(attribute.String("host.name", "m0")),
			ScopeMetrics: []data.ScopeMetrics{{
				Scope:   instrumentation.Scope{Name: "cart", Version: "1.2"},
				Metrics: eachKind(start.Add(time.Duration(n) * time.Millisecond)),
			}},
		}))
	}
	return errors.Join(err, exporter.Shutdown(ctx))
}

func eachKind(at time.Time) []data.Metrics {
	const total, change = data.CumulativeTemporality, data.DeltaTemporality
	own := attribute.NewSet(attribute.Int("code", 200))
	whole := []data.DataPoint[int64]{{Attributes: own, StartTime: start, Time: at, Value: -7}}
	fraction := []data.DataPoint[float64]{{Attributes: own, StartTime: start, Time: at, Value: 1.5}}
	return []data.Metrics{
		{Name: "cart.size", Description: "Items.", Unit: "{item}", Data: data.Gauge[int64]{DataPoints: whole}},
		{Name: "paid", Data: data.Sum[float64]{Temporality: total, IsMonotonic: true, DataPoints: fraction}},
		{Name: "stock", Data: data.Sum[int64]{Temporality: change, DataPoints: whole}},
		{Name: "listed", Data: data.Histogram[float64]{
			Temporality: total, DataPoints: []data.HistogramDataPoint[float64]{{
				Attributes: own, Time: at, Count: 6, Sum: 20, Min: data.NewExtrema(0.25), Max: data.NewExtrema(9.0),
				Bounds: []float64{0.5, 2}, BucketCounts: []uint64{1, 2, 3},
			}},
		}},
		{Name: "native", Data: data.ExponentialHistogram[float64]{
			Temporality: total, DataPoints: []data.ExponentialHistogramDataPoint[float64]{{
				Attributes: own, Time: at, Count: 10, Sum: 30, Scale: -1, ZeroCount: 2, ZeroThreshold: 0.125,
				NegativeBucket: data.ExponentialBucket{Offset: -1, Counts: []uint64{1}},
				PositiveBucket: data.ExponentialBucket{Offset: 0, Counts: []uint64{3, 0, 4}},
			}},
		}},
		{Name: "wait", Data: data.Summary{DataPoints: []data.SummaryDataPoint{{
			Attributes: own, Time: at, Count: 4, Sum: 8,
			QuantileValues: []data.QuantileValue{{Quantile: 0.9, Value: 3}},
		}}}},
	}
}
