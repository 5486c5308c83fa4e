package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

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
	for i := 0; i < len(p); {
		body := io.MultiReader(bytes.NewReader([]byte(header+"\n")), bytes.NewReader(p[i]))
		_, err := h.Upload(ctx, client.Upload{Parts: []client.Part{{Table: table, Format: client.CSV, Body: body}}})
		if err == nil {
			i++
		} else if !waitedOut(err) {
			return err
		}
	}
	return h.Flush(ctx, client.Authority)
}

// waitedOut obeys a refusal that says when to try again.
func waitedOut(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	if ok {
		time.Sleep(refusal.RetryAfter)
	}
	return ok && refusal.RetryAfter > 0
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
func benchPairs(ctx context.Context, s setup) (err error) {
	const create = "DROP TABLE IF EXISTS pairs; CREATE TABLE " + pairColumns
	h, ours, err := startWithProtocol(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	p, csv := &pairs{rows: s.scaled(50_000_000)}, pieces{}
	var want, got [3]int64
	for row := range p.rows {
		csv.add(func(b []byte) []byte { return p.appendRow(b, row, &want) })
	}
	var contenders []*contender
	if s.peers {
		var peer *postgres
		if peer, err = startPostgres(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, peer.stop()) }()
		contenders = append(contenders, loader(ctx, "PostgreSQL, COPY", peer.Conn, create, func() error {
			return peer.copyCSV(ctx, "pairs", csv.reader())
		}, func() error {
			return errors.Join(peer.QueryRow(ctx, pairCheck).Scan(&got[0], &got[1], &got[2]), expect(got, want),
				peer.settle(ctx, "DROP TABLE pairs"))
		}))
	}
	contenders = append(contenders, loader(ctx, "Hitherto, until folded", ours, create, func() error {
		return csv.fold(ctx, h, "pairs", "k,v")
	}, func() error {
		return errors.Join(ours.QueryRow(ctx, pairCheck).Scan(&got[0], &got[1], &got[2]), expect(got, want))
	}))
	if err := race(max(1, s.runs/2), contenders...); err != nil {
		return err
	}
	return printTable(fmt.Sprintf("Loading %d pairs of integers", p.rows), contenders...)
}
