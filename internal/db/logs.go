package db

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Collectors send a body again if its reply was lost, and their logs have neither keys nor batch numbers.
// So an upload also writes its body's digest to schema.Bodies, twice: dated as long ago as bodies are remembered,
// and dated now. If the first is superseded, the body has been stored since, and the upload is a duplicate.
// That holds across restarts, among a cluster's servers, and for a retry that overtakes its original.

// Logs is the part of an upload that one body of a collector's makes.
type Logs struct {
	upload *Upload
	body   []byte
	sender Sender
	// usedAddress is set once a row has got its source from that.
	usedAddress bool
	// times has the rows' own, and precise is set if one of them has a fraction of a second.
	times   span
	precise bool
}

// Sender is what a request says besides its body.
type Sender struct {
	// URL is where it was sent. The same body means other rows at another.
	URL string
	// The rows that name no source have the first that there is of Source, the token's, and Address.
	Source, Address string
}

// Logs starts them. It is for an upload of Collect, and at most once.
func (u *Upload) Logs(body []byte, sender Sender) *Logs {
	u.logs = &Logs{upload: u, body: body, sender: sender, times: noSpan}
	return u.logs
}

func (l *Logs) nameless() string {
	source := cmp.Or(l.sender.Source, l.upload.options.Source)
	l.usedAddress = l.usedAddress || source == ""
	return cmp.Or(source, l.sender.Address)
}

func (l *Logs) noteTime(v schema.Value) {
	l.times.add(recency.Instant(v.Word))
	l.precise = l.precise || v.Word%time.Second.Microseconds() != 0
}

// recognisable reports whether the same body can only be a retry. l may be nil.
// With no time, or with one whole second, a program may well say the same thing twice.
func (l *Logs) recognisable() bool {
	return l != nil && l.upload.options.Batch == 0 && (l.precise || l.times.earliest != l.times.latest)
}

// remember adds the body's rows of schema.Bodies. A table that is dropped and made again has seen no body.
func (l *Logs) remember() {
	u, t := l.upload, schema.Bodies
	body := xxh3.Hash128(l.body).Bytes()
	what := fmt.Appendf(body[:], "%q %q", l.sender.URL, u.options.By.Name)
	if l.usedAddress {
		what = append(what, l.sender.Address...)
	}
	for _, written := range u.tables {
		what = binary.AppendVarint(what, int64(written.ID))
	}
	digest, now := xxh3.Hash128(what), u.vouches.received
	a := &Appender{upload: u, table: t}
	u.tables = append(u.tables, t)
	for _, at := range []time.Time{now.Add(-t.Retain), now} {
		a.buffer().Append([]schema.Value{
			schema.IntValue(int64(digest.Hi)), schema.IntValue(int64(digest.Lo)), schema.TimeValue(at),
		}, false)
	}
}

// LogTable takes the rows of a protocol that has a table of its own, which the user may have made with more columns.
type LogTable struct {
	logs     *Logs
	appender *Appender
	own      *schema.Table
	// columns has the place of each of own's.
	columns []int
	row     []schema.Value
}

// Table makes t, which has a source and a time, or gives the table of its name the columns that that lacks.
func (l *Logs) Table(t *schema.Table) (*LogTable, error) {
	a, err := l.upload.Make(t)
	table := &LogTable{logs: l, appender: a, own: t, columns: make([]int, len(t.Columns))}
	for i := 0; i < len(t.Columns) && err == nil; i++ {
		table.columns[i], err = a.Column(t.Columns[i])
	}
	if errors.Is(err, ErrUnmade) {
		return nil, noRoom("%w", err) // no row could be stored, and the sender is to keep them
	} else if err != nil {
		return nil, err
	}
	table.row = make([]schema.Value, len(a.table.Columns))
	return table, nil
}

// Append adds a row of the protocol's table, whose source and time may be NULL.
func (t *LogTable) Append(row []schema.Value) error {
	for i, column := range t.columns {
		t.row[column] = row[i]
	}
	if source := &t.row[t.columns[t.own.Source]]; source.IsNull() {
		*source = schema.TextValue(t.logs.nameless())
	}
	if at := &t.row[t.columns[t.own.Time]]; at.IsNull() {
		*at = schema.TimeValue(t.logs.upload.vouches.received)
	} else {
		t.logs.noteTime(*at)
	}
	return t.appender.Append(t.row, false)
}

// Reject keeps the next entry, which cannot be a row. Its source may be nil.
func (t *LogTable) Reject(source, raw []byte, cause error) error {
	if t.appender.appended++; source == nil {
		source = []byte(t.logs.nameless())
	}
	return t.logs.upload.Reject(t.own.Name, string(source), t.appender.appended, raw, cause)
}
