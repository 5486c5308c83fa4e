package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	eventHeader = "host,time,service,level,millis,cached,load,method,status,bytes,country,city,user_id,plan"
	rarePaths   = 300
)

// requests makes the nested events of a thousand hosts, in time order.
// Each has a dozen frequent paths and up to four rare ones, and one in four has an array.
type requests struct {
	random *rand.Rand
	at     time.Time
}

func newRequests(s setup) *requests {
	return &requests{rand.New(rand.NewPCG(s.seed, 0)), time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// skewed draws a number below n, and low ones most often.
func (r *requests) skewed(n int) int { return r.random.IntN(1 + r.random.IntN(n)) }

func (r *requests) oneOf(words ...string) string { return words[r.skewed(len(words))] }

// next returns so many events as NDJSON, and their frequent values as CSV.
func (r *requests) next(events int) (nested, flat []byte) {
	for range events {
		r.at = r.at.Add(time.Duration(r.random.IntN(20)) * time.Millisecond)
		values := []any{
			r.random.IntN(1000), r.at.Format("2006-01-02 15:04:05.000"),
			r.skewed(40), r.oneOf("info", "debug", "warn", "error"), r.skewed(5000), r.random.IntN(3) == 0,
			float64(r.skewed(512)) / 8, // sums of eighths are exact in any order
			r.oneOf("GET", "POST", "PUT", "DELETE"), r.oneOf("200", "204", "302", "404", "500"), r.skewed(1 << 20),
			r.skewed(60), r.skewed(2000), r.skewed(100_000), r.oneOf("free", "team", "business"),
		}
		flat = fmt.Appendf(flat, "node-%04d,%s,svc-%d,%s,%d,%t,%.3f,%s,%s,%d,land-%d,town-%d,%d,%s\n", values...)
		nested = fmt.Appendf(nested, `{"host":"node-%04d","time":"%s","j":{"service":"svc-%d","level":"%s",`+
			`"millis":%d,"cached":%t,"load":%.3f,"http":{"method":"%s","status":%s,"bytes":%d},`+
			`"geo":{"country":"land-%d","city":"town-%d"},"user":{"id":%d,"plan":"%s"}`, values...)
		nested = append(r.appendRare(nested), "}}\n"...)
	}
	return nested, flat
}

// appendRare takes each path from another quarter of the rare ones, so that none comes twice.
func (r *requests) appendRare(event []byte) []byte {
	if r.random.IntN(4) == 0 {
		event = fmt.Appendf(event, `,"tags":["tag-%d","tag-%d"]`, r.skewed(50), r.skewed(50))
	}
	for _, format := range [...]string{
		`,"note%d":"text-%d"`, `,"count%d":%d`, `,"ratio%d":%d.5`, `,"part%d":{"size":%d,"ok":true}`,
	} {
		if r.random.IntN(2) == 0 {
			event = fmt.Appendf(event, format, r.skewed(rarePaths/4), r.skewed(1000))
		}
	}
	return event
}
