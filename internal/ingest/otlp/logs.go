package otlp

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The columns of LogTable.
const (
	logSource = iota
	logTime
	logService
	logSeverity
	logSeverityNumber
	logBody
	logAttributes
	logResource
	logTrace
	logSpan
	logFlags
	logEvent
	logObserved
	logScope
	logScopeVersion
	logScopeAttributes
)

// LogTable is where log records go.
var LogTable = &schema.Table{Name: "otel_logs", Source: logSource, Time: logTime, Columns: []schema.Column{
	logSource: {Name: "source", Type: schema.Text}, logTime: {Name: "time", Type: schema.Timestamp},
	logService: {Name: "service", Type: schema.Text}, logSeverity: {Name: "severity", Type: schema.Text},
	logSeverityNumber: {Name: "severity_number", Type: schema.BigInt}, logBody: {Name: "body", Type: schema.Text},
	logAttributes: {Name: "attributes", Type: schema.JSON}, logResource: {Name: "resource", Type: schema.JSON},
	logTrace: {Name: "trace_id", Type: schema.Text}, logSpan: {Name: "span_id", Type: schema.Text},
	logFlags: {Name: "flags", Type: schema.BigInt}, logEvent: {Name: "event_name", Type: schema.Text},
	logObserved: {Name: "observed_time", Type: schema.Timestamp}, logScope: {Name: "scope", Type: schema.Text},
	logScopeVersion:    {Name: "scope_version", Type: schema.Text},
	logScopeAttributes: {Name: "scope_attributes", Type: schema.JSON},
}}

// Logs is the signal of log records.
var Logs = Signal{rejected: "rejectedLogRecords", request: message{"resourceLogs": {1, nested, message{
	"resource": {1, nested, resourceMessage},
	"scopeLogs": {2, nested, message{
		"scope": {1, nested, scopeMessage},
		"logRecords": {2, separate, message{
			"timeUnixNano": {1, fixed64, nil}, "severityNumber": {2, varint, nil}, "severityText": {3, text, nil},
			"body": {5, nested, anyValue}, "attributes": {6, nested, keyValue}, "flags": {8, fixed32, nil},
			"traceId": {9, hexBytes, nil}, "spanId": {10, hexBytes, nil}, "observedTimeUnixNano": {11, fixed64, nil},
			"eventName": {12, text, nil},
		}},
	}},
}}}}

// LogSink takes the records.
type LogSink interface {
	// Append takes a row of LogTable, whose source and time may be NULL.
	Append(row []schema.Value) error
	Reject(source, raw []byte, cause error) error
}

// ReadLogs reads a request.
func ReadLogs(request []byte, sourceField string, sink LogSink) error {
	var r reader
	shared, row := make([]schema.Value, len(LogTable.Columns)), make([]schema.Value, len(LogTable.Columns))
	for resourceLogs := range r.Each(request, 1) {
		resource := r.resource(resourceLogs)
		shared[logSource] = textOrNull(r.source(resource, sourceField))
		shared[logService], shared[logResource] = textOrNull(r.find(resource, "service.name")), r.object(resource)
		for scopeLogs := range r.Each(resourceLogs, 2) {
			scope := r.Last(scopeLogs, 1).Bytes
			shared[logScope] = textOrNull(r.Last(scope, 1).Bytes)
			shared[logScopeVersion] = textOrNull(r.Last(scope, 2).Bytes)
			shared[logScopeAttributes] = r.object(r.attributes(nil, scope, 3))
			for record := range r.Each(scopeLogs, 2) {
				copy(row, shared)
				if err := addLogRecord(sink, row, record, sourceField); err != nil {
					return err
				}
			}
		}
	}
	if r.Err != nil {
		return refusal.Errorf(refusal.BadRequest, "%w", r.Err)
	}
	return nil
}

// addLogRecord fills the rest of a row. Of a bad record in protobuf, the reject has base64.
func addLogRecord(sink LogSink, row []schema.Value, record []byte, sourceField string) error {
	var r reader
	source := row[logSource].Bytes
	if problem := r.Last(record, problemField).Bytes; problem != nil {
		return sink.Reject(source, r.Last(record, rawField).Bytes, errors.New(string(problem)))
	}
	if len(record) > format.MaxRecordBytes {
		r.Err = format.ErrTooLong
	}
	if r.logRecord(row, record, sourceField); r.Err != nil {
		return sink.Reject(source, base64.StdEncoding.AppendEncode(nil, record), r.Err)
	}
	return sink.Append(row)
}

func (r *reader) logRecord(row []schema.Value, record []byte, sourceField string) {
	var nanos, observed uint64
	for f := range r.Fields(record) {
		switch f.Number {
		case 1:
			nanos = f.Word
		case 2:
			row[logSeverityNumber] = schema.IntValue(int64(f.Word))
		case 3:
			row[logSeverity] = textOrNull(f.Bytes)
		case 5:
			if r.held(f.Bytes).Number != 0 {
				row[logBody] = schema.Value{Type: schema.Text, Bytes: r.appendText(nil, f.Bytes)}
			}
		case 8:
			row[logFlags] = schema.IntValue(int64(f.Word))
		case 9:
			row[logTrace] = textOrNull(hex.AppendEncode(nil, f.Bytes))
		case 10:
			row[logSpan] = textOrNull(hex.AppendEncode(nil, f.Bytes))
		case 11:
			observed = f.Word
		case 12:
			row[logEvent] = textOrNull(f.Bytes)
		}
	}
	var room [16]attribute
	attributes := r.attributes(room[:0], record, 6)
	row[logTime], row[logObserved] = timeOrNull(cmp.Or(nanos, observed)), timeOrNull(observed)
	row[logAttributes] = r.object(attributes)
	if row[logSource].IsNull() {
		row[logSource] = textOrNull(r.source(attributes, sourceField))
	}
	n := row[logSeverityNumber].Word - 1
	if row[logSeverity].IsNull() && uint64(n) < uint64(4*len(severities)) {
		row[logSeverity] = schema.TextValue(severities[n/4])
	}
}

// severities name the numbers from 1, in fours.
var severities = []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"}

func (r *reader) object(attributes []attribute) schema.Value {
	if len(attributes) == 0 {
		return schema.Value{}
	}
	return schema.Value{Type: schema.JSON, Bytes: r.appendObject(nil, attributes, 0)}
}

func textOrNull(text []byte) schema.Value {
	if len(text) == 0 {
		return schema.Value{}
	}
	return schema.Value{Type: schema.Text, Bytes: charset.Mend(text)}
}

func timeOrNull(nanos uint64) schema.Value {
	if nanos == 0 {
		return schema.Value{}
	}
	return schema.Value{Type: schema.Timestamp, Word: int64(nanos / 1000)}
}
