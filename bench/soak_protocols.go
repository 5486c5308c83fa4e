package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/snappy"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

const soakUploaders = 8

// newSenders has each source upload for itself, and be one of some hundreds in a request of each other protocol.
func (f *soakFleet) newSenders() (senders []*soakSender) {
	all := make([]int, len(f.acknowledged))
	for i := range all {
		all[i] = i
	}
	add := func(table, condition, column string, send func(context.Context, []soakRow) error) *soakSender {
		s := &soakSender{
			fleet: f, table: table, condition: condition, column: column, send: send,
			sources: all, each: 1, perRequest: min(len(all), 500),
		}
		senders = append(senders, s)
		return s
	}
	asJSON := func(path string) collector {
		return collector{path: path, header: http.Header{"Content-Type": {"application/json"}}}
	}
	add("inserted", "true", "host", f.inSession(insertRows))
	add("copied", "true", "host", f.inSession(copyRows))
	add("samples", "name = 'load'", "instance", f.posting(remoteWrite, remoteWriteBody))
	add("samples", "name = 'heat'", "instance", f.posting(asJSON("/v1/metrics"), otlpMetricsBody))
	add("cpu", "true", "host", f.posting(lineProtocol, lineProtocolBody))
	add("otel_logs", "true", "source", f.posting(asJSON("/v1/logs"), otlpLogsBody))
	add("loki_logs", "true", "source", f.posting(asJSON("/loki/api/v1/push"), lokiBody))
	add("bulk", "true", "source", f.posting(asJSON("/es/bulk/_bulk"), elasticBody))
	var syslog *soakSender
	syslog = add("syslog", "true", "host", func(ctx context.Context, rows []soakRow) error {
		return f.sendSyslog(ctx, syslog, rows)
	})
	for i := range min(soakUploaders, len(all)) {
		s := add("events", fmt.Sprint("sender = ", i), "host", func(ctx context.Context, rows []soakRow) error {
			return f.sendUpload(ctx, i, rows)
		})
		uploaders := min(soakUploaders, len(all))
		s.sources, s.each, s.perRequest = all[i*len(all)/uploaders:(i+1)*len(all)/uploaders], 2, 1
	}
	return senders
}

// sendUpload adds a source's two rows to events, and replaces its row in latest.
func (f *soakFleet) sendUpload(ctx context.Context, sender int, rows []soakRow) error {
	last := &f.acknowledged[rows[0].source]
	batch := last.Load() + 1
	events := joinRows(rows, "", func(r soakRow) string { return fmt.Sprintf("%s,%d,%d\n", r.stamp(), sender, batch) })
	_, err := f.Upload(ctx, client.Upload{
		Source: rows[0].host(), Stream: "soak", Batch: batch, Interval: f.interval, State: fmt.Sprint("at ", batch),
		Parts: []client.Part{
			{Table: "events", Body: strings.NewReader("time,sender,batch\n" + events)},
			{Table: "latest", Body: strings.NewReader(fmt.Sprintf("time,batch\n%s,%d\n", rows[0].stamp(), batch))},
		},
	})
	if err == nil {
		last.Store(batch)
	}
	return err
}

func joinRows(rows []soakRow, separator string, text func(soakRow) string) string {
	texts := make([]string, len(rows))
	for i, r := range rows {
		texts[i] = text(r)
	}
	return strings.Join(texts, separator)
}

// inSession gives each request a session of its own, so that one which leaves something behind shows.
func (f *soakFleet) inSession(
	send func(context.Context, *pgx.Conn, []soakRow) error,
) func(context.Context, []soakRow) error {
	return func(ctx context.Context, rows []soakRow) error {
		conn, err := pgx.Connect(ctx, "postgres://bench@"+f.pg+"/hitherto?sslmode=disable")
		if err != nil {
			return err
		}
		return errors.Join(send(ctx, conn, rows), conn.Close(ctx))
	}
}

func insertRows(ctx context.Context, conn *pgx.Conn, rows []soakRow) error {
	values := joinRows(rows, ",", func(r soakRow) string { return fmt.Sprintf("('%s','%s',1)", r.host(), r.stamp()) })
	_, err := conn.Exec(ctx, "INSERT INTO inserted VALUES "+values)
	return err
}

func copyRows(ctx context.Context, conn *pgx.Conn, rows []soakRow) error {
	_, err := conn.CopyFrom(ctx, pgx.Identifier{"copied"}, []string{"host", "time", "n"},
		pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) { return []any{rows[i].host(), rows[i].time, i}, nil }))
	return err
}

func (f *soakFleet) posting(c collector, body func([]soakRow) string) func(context.Context, []soakRow) error {
	return func(ctx context.Context, rows []soakRow) error {
		return c.post(ctx, f.HTTP, "http://"+f.Server+c.path, []byte(body(rows)))
	}
}

func remoteWriteBody(rows []soakRow) string {
	return string(snappy.Encode(nil, []byte(joinRows(rows, "", func(r soakRow) string {
		series := "load instance=" + r.host() + " job=node"
		return string(metrictest.V1(metrictest.Sample{Series: series, Millis: r.time.UnixMilli(), Value: 1}))
	}))))
}

const otlpResource = `"resource":{"attributes":[{"key":"host.name","value":{"stringValue":%q}}]}`

func otlpMetricsBody(rows []soakRow) string {
	return `{"resourceMetrics":[` + joinRows(rows, ",", func(r soakRow) string {
		return fmt.Sprintf(`{`+otlpResource+`,"scopeMetrics":[{"metrics":[{"name":"heat","gauge":{"dataPoints":`+
			`[{"timeUnixNano":"%d","asDouble":%d}]}}]}]}`, r.host(), r.time.UnixNano(), r.source%70)
	}) + "]}"
}

func otlpLogsBody(rows []soakRow) string {
	return `{"resourceLogs":[` + joinRows(rows, ",", func(r soakRow) string {
		return fmt.Sprintf(`{`+otlpResource+`,"scopeLogs":[{"logRecords":`+
			`[{"timeUnixNano":"%d","body":{"stringValue":%q}}]}]}`, r.host(), r.time.UnixNano(), r.message())
	}) + "]}"
}

func (r soakRow) message() string { return fmt.Sprintf("job %d has ended", r.time.UnixMicro()%100_000) }

func lineProtocolBody(rows []soakRow) string {
	return joinRows(rows, "", func(r soakRow) string {
		return fmt.Sprintf("cpu,host=%s usage=%d %d\n", r.host(), r.source%100, r.time.UnixNano())
	})
}

func lokiBody(rows []soakRow) string {
	return `{"streams":[` + joinRows(rows, ",", func(r soakRow) string {
		return fmt.Sprintf(`{"stream":{"host":%q},"values":[["%d",%q]]}`, r.host(), r.time.UnixNano(), r.message())
	}) + "]}"
}

func elasticBody(rows []soakRow) string {
	return joinRows(rows, "", func(r soakRow) string {
		return fmt.Sprintf("{\"index\":{}}\n{\"host\":%q,\"time\":%q,\"message\":%q}\n",
			r.host(), r.stamp(), r.message())
	})
}

// sendSyslog gets no acknowledgement, so it holds off the next kill until a query has its last row.
func (f *soakFleet) sendSyslog(ctx context.Context, s *soakSender, rows []soakRow) error {
	f.alive.Lock()
	defer f.alive.Unlock()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", f.syslog)
	if err != nil {
		return err
	}
	_, err = bytes.NewBufferString(joinRows(rows, "", func(r soakRow) string {
		return fmt.Sprintf("<14>1 %s %s cron 1 - - %s\n", r.stamp(), r.host(), r.message())
	})).WriteTo(conn)
	if err := errors.Join(err, conn.Close()); err != nil {
		return err
	}
	return waitUntil(ctx, func() error {
		time.Sleep(100 * time.Millisecond)
		stored, _, err := s.count(ctx, rows[0].time, rows[0].time.Add(time.Millisecond))
		return errors.Join(err, expect(stored, len(rows)))
	})
}
