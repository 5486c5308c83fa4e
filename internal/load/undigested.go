package load

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The first release of load left no prefix: only a stream that was named after a digest of the whole file, and its number of batches.
// How long the file was then has to be guessed from the table, and each guess put to the server.

const (
	// guessedLines is how far from the likeliest line the file may have ended, and guessedBytes how far into the lines next to that.
	guessedLines = 200
	guessedBytes = 512
)

// guess is a place at which the file may have ended.
type guess struct {
	digest string
	// line is the last that was whole.
	line int64
}

// findUndigested returns how many of a file's records such a load stored. first is its first row with no fault, or nil.
func (l *loader) findUndigested(ctx context.Context, f *file, first *format.Row) (int64, error) {
	if n, err := l.tryGuesses(ctx, f, []guess{{f.digest, math.MaxInt64}}); n > 0 || err != nil || first == nil || l.tables[0].Keyed() {
		return n, err
	}
	rows, err := l.rowsFrom(ctx, f, first)
	denied := isRefusal(err, refusal.Denied)
	switch {
	case denied && !f.spooled:
		rows = f.past.chain.Records // a token that may only write cannot tell, so the last lines are tried
	case denied:
		return 0, nil
	case rows == 0 || err != nil:
		return 0, err
	}
	var line int64
	err = l.reread(ctx, f, func(r *format.Record) error {
		if rows--; rows >= 0 {
			line = r.Line + int64(bytes.Count(r.Raw, []byte("\n")))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	guesses, err := guessEnds(f, line)
	if err != nil {
		return 0, err
	}
	n, err := l.tryGuesses(ctx, f, guesses)
	t := l.tables[0]
	dated := t.Time != schema.None && !first.Undated && !first.Values[t.Time].IsNull()
	if n == 0 && err == nil && dated && !denied {
		return 0, errors.New("the table has its first row already, and nothing says how many of the next.\n" + overlapAdvice)
	}
	return n, err
}

// rowsFrom counts the rows that could be from a file, if the table has its first row, and is otherwise 0.
func (l *loader) rowsFrom(ctx context.Context, f *file, first *format.Row) (count int64, err error) {
	t := l.tables[0]
	same, kin, params := []string{"true"}, []string{"r._seq >= f.seq"}, []any{}
	picked := []string{"_seq AS seq"}
	for i, c := range t.Columns {
		name, v := schema.QuoteName(c.Name), first.Values[i]
		isPath := l.Dialect != nil && c.Name == "file" && string(v.Bytes) == f.name
		isSet := i == t.Source && l.Source != "" || slices.ContainsFunc(l.Set, func(s ingest.Setting) bool { return format.FindColumn(t, s.Column) == i })
		if isPath || isSet {
			picked, kin = append(picked, fmt.Sprintf("%s AS c%d", name, i)), append(kin, fmt.Sprintf("r.%s = f.c%d", name, i))
		}
		if !isPath && !v.IsNull() && c.Type != schema.JSON && len(v.Bytes) < 1<<10 && (c.Type != schema.Timestamp || !first.Undated) {
			params = append(params, v.String())
			same = append(same, fmt.Sprintf("%s = $%d::%s", name, len(params), c.Type))
		}
	}
	sql := fmt.Sprintf("SELECT count(*) FROM %s r, (SELECT %s FROM %[1]s WHERE %[3]s ORDER BY _seq DESC LIMIT 1) f WHERE %s",
		schema.QuoteName(t.Name), strings.Join(picked, ", "), strings.Join(same, " AND "), strings.Join(kin, " AND "))
	rows, err := l.client.Query(ctx, client.Query{SQL: sql, Params: params, Report: "off"})
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(&count); err != nil {
			return 0, err
		}
	}
	_, err = rows.Summary()
	return count, err
}

// guessEnds returns the ends of the lines around one, and the places in the two nearest, from the likeliest.
func guessEnds(f *file, likeliest int64) (guesses []guess, err error) {
	opened, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer opened.Close() //nolint:errcheck // nothing was written
	content, err := format.Decompress(io.LimitReader(opened, f.size))
	if err != nil {
		return nil, err
	}
	sum, text := xxhash.New(), bufio.NewReader(content)
	take := func(b []byte, line int64) {
		if _, _ = sum.Write(b); line >= likeliest-guessedLines { // never fails
			guesses = append(guesses, guess{fmt.Sprintf("%x", sum.Sum64()), line})
		}
	}
	for line := int64(1); line <= likeliest+guessedLines && err == nil; line++ {
		var b []byte
		b, err = text.ReadBytes('\n')
		rest := bytes.TrimRight(b, "\r\n")
		ending := b[len(rest):]
		for n := 0; n < guessedBytes && len(rest) > 1 && (line == likeliest || line == likeliest+1); n, rest = n+1, rest[1:] {
			take(rest[:1], line-1)
		}
		take(rest, line)
		take(ending, line)
	}
	if !errors.Is(err, io.EOF) && err != nil {
		return nil, err
	}
	distance := func(g guess) int64 { return max(g.line-likeliest, likeliest-g.line) }
	slices.SortStableFunc(guesses, func(a, b guess) int { return cmp.Compare(distance(a), distance(b)) })
	return guesses, nil
}

// tryGuesses returns how many records were stored of the first guess that has a stream.
func (l *loader) tryGuesses(ctx context.Context, f *file, guesses []guess) (stored int64, err error) {
	for _, g := range guesses {
		position, err := l.client.Stream(ctx, l.Source, l.contentStream(l.fileKey(f, g.digest)...))
		if err != nil {
			return 0, err
		}
		if position.Batch == 0 {
			continue
		}
		batches, size := int64(1), 0
		err = l.reread(ctx, f, func(r *format.Record) error {
			if l.isFull(size) {
				batches, size = batches+1, 0
			}
			if size += batchShare(r); batches <= position.Batch && r.Line <= g.line {
				stored++
			}
			return nil
		})
		return stored, err
	}
	return 0, nil
}

func (l *loader) fileKey(f *file, digest string) []string {
	return []string{digest, fmt.Sprintf("%q", l.Settings(f.name))}
}

// contentStream returns the name of the stream for content that is described by parts.
func (l *loader) contentStream(parts ...string) string {
	salt := fmt.Sprint(l.tables[0].ID, l.BatchBytes)
	if l.Dialect != nil {
		salt += " " + l.Dialect.String()
	}
	return fmt.Sprintf("load-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q", salt, parts)))
}
