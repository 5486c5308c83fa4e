package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/log"
	sdk "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
)

func sendLogs(ctx context.Context, url, token string) error {
	exporter, err := otlploghttp.New(ctx, otlploghttp.WithEndpointURL(url+"/v1/logs"),
		otlploghttp.WithHeaders(map[string]string{"Authorization": "Bearer " + token}),
		otlploghttp.WithCompression(otlploghttp.GzipCompression), otlploghttp.WithTimeout(time.Minute),
		otlploghttp.WithRetry(otlploghttp.RetryConfig{
			Enabled: true, InitialInterval: time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: time.Minute,
		}))
	if err != nil {
		return err
	}
	provider := sdk.NewLoggerProvider(sdk.WithProcessor(sdk.NewBatchProcessor(exporter)), sdk.WithResource(
		resource.NewSchemaless(attribute.String("host.name", "m0"), attribute.String("service.name", "shop"))))
	logger := provider.Logger("cart", log.WithInstrumentationVersion("1.2"),
		log.WithInstrumentationAttributes(attribute.Bool("beta", true)))
	traced := trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{15: 0xab}, SpanID: trace.SpanID{7: 0xcd}, TraceFlags: trace.FlagsSampled,
	}))
	for n := range batches * batchRows {
		var record log.Record
		record.SetTimestamp(start.Add(time.Duration(n) * time.Millisecond))
		record.SetObservedTimestamp(start.Add(time.Second))
		record.SetEventName("paid")
		record.SetSeverity(log.SeverityWarn2)
		record.SetSeverityText("warning")
		record.SetBody(attribute.StringValue(fmt.Sprint("order ", n)))
		record.AddAttributes(attribute.Int("n", n), attribute.Float64("sum", 1.5), attribute.ByteSlice("raw", []byte{1, 2}),
			attribute.Map("user", attribute.Slice("tags", attribute.StringValue("é"), attribute.BoolValue(true))))
		if logger.Emit(traced, record); n%batchRows == batchRows-1 {
			err = errors.Join(err, provider.ForceFlush(ctx))
		}
	}
	return errors.Join(err, provider.Shutdown(ctx))
}
