package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

const (
	rackHosts = 50
	racks     = scanHosts / rackHosts
	// Each second, upsertShare of the rows get new values, in upsertUploads uploads.
	upsertShare   = 0.0005
	upsertUploads = 10
)

// history is the truth about readings after each upload, against which answers are checked.
type history struct {
	// first is the seq before the first upsert, and entries has one for it and for each that follows.
	first   int64
	entries []historyEntry
	values  []int32
}

type historyEntry struct {
	acknowledged time.Time
	rackSums     [racks]int64
}

func newHistory(ctx context.Context, h *server, values []int32) (*history, error) {
	var entry historyEntry
	for i, v := range values {
		entry.rackSums[i%scanHosts/rackHosts] += int64(v)
	}
	status, err := h.Status(ctx)
	return &history{status.Seq, []historyEntry{entry}, slices.Clone(values)}, err
}

// upsert keeps replacing random rows until a time. Nothing else may upload meanwhile.
func (l *history) upsert(ctx context.Context, h *server, seed uint64, until time.Time) (err error) {
	values, entry, random := l.values, l.entries[0], rand.New(rand.NewPCG(seed, 1))
	var body []byte
	for next := time.Now(); err == nil && next.Before(until); next = next.Add(time.Second / upsertUploads) {
		body = append(body[:0], "host,sensor,value\n"...)
		for range max(1, int(float64(len(values))*upsertShare/upsertUploads)) {
			i, value := random.IntN(len(values)), random.Int32N(1_000_000)
			entry.rackSums[i%scanHosts/rackHosts], values[i] = entry.rackSums[i%scanHosts/rackHosts]+
				int64(value-values[i]), value
			body = fmt.Appendf(body, "node-%04d,%d,%d\n", i%scanHosts, i/scanHosts, value)
		}
		time.Sleep(time.Until(next))
		err = h.upload(ctx, client.Upload{}, "readings", body)
		entry.acknowledged = time.Now()
		l.entries = append(l.entries, entry)
	}
	return err
}

// sum returns that of a rack after an upload, or of all if the rack is negative.
func (l *history) sum(seq int64, rack int) (sum int64) {
	for i, s := range l.entries[max(0, seq-l.first)].rackSums {
		if rack < 0 || i == rack {
			sum += s
		}
	}
	return sum
}

// staleness returns for how long, at some time, the first upload after seq had been acknowledged.
func (l *history) staleness(seq int64, at time.Time) time.Duration {
	if next := int(max(0, seq-l.first)) + 1; next < len(l.entries) {
		return max(0, at.Sub(l.entries[next].acknowledged))
	}
	return 0
}
