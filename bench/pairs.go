package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
)

// pieceBytes is the size of the uploads in which a bulk load is sent.
const pieceBytes = 32 << 20

// pieces is CSV rows with no header, cut for uploads.
type pieces [][]byte

func (p *pieces) add(appendRow func([]byte) []byte) {
	if len(*p) == 0 || len((*p)[len(*p)-1]) >= pieceBytes {
		*p = append(*p, make([]byte, 0, pieceBytes+1<<20))
	}
	(*p)[len(*p)-1] = appendRow((*p)[len(*p)-1])
}

func (p pieces) reader() io.Reader {
	readers := make([]io.Reader, len(p))
	for i, piece := range p {
		readers[i] = bytes.NewReader(piece)
	}
	return io.MultiReader(readers...)
}

// fold sends the pieces one after another, and returns when they are all in the authority.
func (p pieces) fold(ctx context.Context, h *server, table, header string) error {
	for _, piece := range p {
		if err := h.uploadPatiently(ctx, table, header, piece); err != nil {
			return err
		}
	}
	return h.Flush(ctx, client.Authority)
}

const (
	pairColumns = "pairs (k BIGINT PRIMARY KEY, v BIGINT)"
	pairCheck   = "SELECT count(*), bit_xor(k), bit_xor(v) FROM pairs"
)

// appendRow appends one as CSV, and adds it to the answer to pairCheck.
func (p *pairs) appendRow(csv []byte, row int, answer *[3]int64) []byte {
	k, v := p.key(row), p.value(row)
	*answer = [3]int64{answer[0] + 1, answer[1] ^ k, answer[2] ^ v}
	return append(strconv.AppendInt(append(strconv.AppendInt(csv, k, 10), ','), v, 10), '\n')
}

// benchPairs loads the table of benchLookup from CSV.
func benchPairs(ctx context.Context, s setup, r rivals) error {
	const create = "DROP TABLE IF EXISTS pairs; CREATE TABLE " + pairColumns
	p, csv := &pairs{rows: s.scaled(50_000_000)}, pieces{}
	var want, got [3]int64
	for row := range p.rows {
		csv.add(func(b []byte) []byte { return p.appendRow(b, row, &want) })
	}
	check := func(conn *pgx.Conn) error {
		return errors.Join(conn.QueryRow(ctx, pairCheck).Scan(&got[0], &got[1], &got[2]), expect(got, want))
	}
	var contenders []*contender
	if r.peer != nil {
		contenders = append(contenders, loader(ctx, "PostgreSQL, COPY", r.peer.Conn, create,
			func() error { return r.peer.copyCSV(ctx, "pairs", csv.reader()) },
			func() error { return errors.Join(check(r.peer.Conn), r.peer.tidy(ctx, "DROP TABLE pairs")) }))
	}
	contenders = append(contenders, loader(ctx, "Hitherto, until folded", r.ours, create,
		func() error { return csv.fold(ctx, r.server, "pairs", "k,v") },
		func() error { return check(r.ours) }))
	return compare(fmt.Sprintf("Loading %d pairs of integers", p.rows), max(1, s.runs/2), contenders...)
}
