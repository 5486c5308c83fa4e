package agent

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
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
	all := slices.AppendSeq(slices.Clone(s.tableNames), maps.Keys(s.others))
	for _, table := range slices.Compact(slices.Sorted(slices.Values(all))) {
		d, err := s.define(ctx, table, nil)
		if err != nil {
			return nil, err
		}
		loses := func(in *input) bool {
			keyed := len(in.rows.Key) > 0 || d.Table != nil && d.Keyed()
			return in.fills(table) && (in.kind == tailKind || in.kind == execKind && !keyed)
		}
		// An input that has been removed mends nothing, and nothing is known of another run's.
		if !s.fills(table) || s.others[table] != nil || slices.ContainsFunc(s.inputs, loses) {
			tables = append(tables, table)
		}
	}
	return tables, nil
}
