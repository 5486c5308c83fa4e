package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// addGap adds a reject for each table that lacks what was at a place. The source is "" if that may have been any machine's.
func addGap(out *ingest.Parts, at ingest.Piece, source string, tables []string, cause string) {
	r := ingest.Reject{Time: at.Read, Source: source, File: at.File, Line: at.Line, Offset: at.Offset, Text: at.Text, Cause: errors.New(cause)}
	if at.Line == 0 {
		r.Offset = format.NoOffset
	}
	for _, r.Table = range tables {
		out.Reject(r)
	}
}

// unmendedTables returns those that may lack rows for good when the stream goes back to the server's positions.
// A scan sends its table anew, and so does a command if that has a key.
func (s *sender) unmendedTables(ctx context.Context) (tables []string, _ error) {
	for _, table := range slices.Concat(s.tableNames, s.others) {
		d, err := s.define(ctx, table, nil)
		if err != nil {
			return nil, err
		}
		loses := func(in *input) bool {
			keyed := len(in.rows.Key) > 0 || d.Table != nil && d.Keyed()
			return in.fills(table) && (in.kind == tailKind || in.kind == execKind && !keyed)
		}
		// An input that has been removed mends nothing.
		if !s.fills(table) || slices.ContainsFunc(s.inputs, loses) {
			tables = append(tables, table)
		}
	}
	return tables, nil
}
