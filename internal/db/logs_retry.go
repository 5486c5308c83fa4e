package db

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Collectors send a body again if its reply was lost, and their logs have neither keys nor batch numbers.
// So an upload also writes its body's digest to schema.Bodies, twice: dated as long ago as bodies are remembered,
// and dated now. If the first is superseded, the body has been stored since, and the upload is a duplicate.
// That holds across restarts, among a cluster's servers, and for a retry that overtakes its original.
//
// A Piecemeal sender also leaves a digest of each document, which is that of a body with no other.
// It gives a whole burst one time, and so may truly repeat itself. But a retry follows a broken connection,
// so each of its digests is written once more with the connection, and one that is found so too is no retry.
// Nor is a document that it has shown itself to repeat, by having it twice in a body.

type digest = xxh3.Uint128

// The first rows of an upload's for schema.Bodies ask whether its body has come before, and on the same connection.
const (
	cameBefore = iota
	cameOnConnection
)

// recognisable reports whether the same body can only be a retry. l may be nil.
// With no time, or within one millisecond, a program may well say the same thing twice.
func (l *Logs) recognisable() bool {
	return l != nil && l.upload.options.Batch == 0 && (l.precise || l.times.earliest != l.times.latest) &&
		(len(l.documents) == 0 || len(l.uniqueDocuments()) > 0)
}

func (l *Logs) uniqueDocuments() []digest {
	return slices.DeleteFunc(slices.Collect(maps.Keys(l.documents)), func(d digest) bool { return l.documents[d] > 1 })
}

// isRetry reads the upload's verdict. l may be nil.
func (l *Logs) isRetry() bool {
	if l == nil {
		return false
	}
	v := l.upload.verdict
	return v.Lost(schema.Bodies, cameBefore) && (l.sender.Piecemeal == "" || !v.Lost(schema.Bodies, cameOnConnection))
}

func (l *Logs) noteDocument(t *schema.Table, row []schema.Value) {
	if l.sender.Piecemeal == "" || t.Keyed() {
		return
	}
	// What rsyslog relays may be dated to the second, but it adds when it got that.
	column := t.Find("timegenerated")
	if column != schema.None && row[column].Type == schema.Timestamp {
		l.noteTime(row[column])
	}
	var room [1024]byte
	what := binary.AppendVarint(room[:0], int64(t.FirstID()))
	for column, v := range row {
		if !v.IsNull() { // the table may get more columns before the retry
			what = binary.AppendVarint(binary.AppendVarint(what, int64(column)), v.Word)
			what = append(binary.AppendVarint(what, int64(len(v.Bytes))), v.Bytes...)
		}
	}
	l.documents[xxh3.Hash128Seed(what, l.identity)]++
}

// digest returns the body's. A table that is dropped and made again has seen no body.
func (l *Logs) digest() digest {
	u := l.upload
	if len(l.documents) == 1 && u.content.Rows+u.content.Rejected == 1 {
		return l.uniqueDocuments()[0]
	}
	what := binary.AppendUvarint(nil, l.identity)
	for _, t := range u.tables {
		what = binary.AppendVarint(what, int64(t.FirstID()))
	}
	return xxh3.Hash128Seed(l.body, xxh3.Hash(what))
}

// remember adds the upload's rows for schema.Bodies.
func (l *Logs) remember() error {
	u, own, connection := l.upload, l.digest(), xxh3.HashString(l.sender.Piecemeal)
	a := &Appender{upload: u, table: schema.Bodies}
	u.tables = append(u.tables, a.table)
	write := func(d digest, at time.Time) error {
		row := []schema.Value{schema.IntValue(int64(d.Hi)), schema.IntValue(int64(d.Lo)), schema.TimeValue(at)}
		if a.buffer().Append(row, false); l.sender.Piecemeal != "" {
			row[1].Word ^= int64(connection)
			a.buffer().Append(row, false)
		}
		return u.grown(format.SizeOf(row))
	}
	now := u.vouches.received
	err := write(own, now.Add(-a.table.Retain))
	for _, d := range append(l.uniqueDocuments(), own) {
		if err == nil {
			err = write(d, now)
		}
	}
	return err
}
