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

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The first release of load left no prefix:
// only a stream that was named after a digest of the whole file, and its number of batches.
// How long the file was then has to be guessed from the table, and each guess put to the server.

const (
	// guessedLines is how far from the likeliest line the file may have ended,
	// and guessedBytes how far into the lines next to that.
	guessedLines = 200
	guessedBytes = 512
)

// guess is a place at which the file may have ended.
type guess struct {
	digest string
	// line is the last that was whole.
	line int64
}

// findWhole returns how many of a file's records such a load stored, if the file is as it was then.
func (l *loader) findWhole(ctx context.Context, f *file) (int64, error) {
	return l.tryGuesses(ctx, f, []guess{{f.digest, math.MaxInt64}})
}

// findGrown sets past.undigested for the files that such a load stored when they were shorter.
// It refuses a file whose first row got into the table in some other way.
func (l *loader) findGrown(ctx context.Context, firsts []*firstRow) error {
	if len(firsts) == 0 {
		return nil
	}
	digested, err := l.allDigested(ctx)
	if err != nil {
		return err
	}
	if digested {
		firsts = slices.DeleteFunc(firsts, func(first *firstRow) bool { return !first.dated })
	}
	stored, err := l.storedAmong(ctx, firsts)
	denied := isRefusal(err, refusal.Denied)
	switch {
	case denied && digested:
		return nil
	case denied:
		stored = slices.DeleteFunc(firsts, func(first *firstRow) bool { return first.file.spooled })
	case err != nil:
		return err
	}
	for _, first := range stored {
		f := first.file
		if !digested {
			f.past.undigested, err = l.findEnd(ctx, first, denied)
		}
		if err == nil && f.past.undigested == 0 && first.dated && !denied {
			err = errors.New("the table has its first row already, and nothing says how many of the next.\n" +
				overlapAdvice)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

// findEnd returns how many records were stored of a file.
// A token that is denied queries cannot count them, so the last lines are tried.
func (l *loader) findEnd(ctx context.Context, first *firstRow, denied bool) (rows int64, err error) {
	f := first.file
	if denied {
		rows = f.past.chain.Records
	} else if rows, err = l.rowsFrom(ctx, first); err != nil {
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
	return l.tryGuesses(ctx, f, guesses)
}

// digestedStream exists if all that this source has loaded into the table has left prefixes. Where rows name their
// sources it is this machine's, since another machine may have the first release still.
func (l *loader) digestedStream() string {
	return fmt.Sprintf("load-%.16x",
		sha256.Sum256(fmt.Appendf(nil, "%d digested %q", l.tables[0].ID, cmp.Or(l.UploadSource(), l.Host))))
}

// allDigested reports whether there is nothing to look for,
// as the table had no rows of the source at this load or an earlier one.
func (l *loader) allDigested(ctx context.Context) (bool, error) {
	batch, err := l.fetchState(ctx, l.digestedStream(), &versioned{})
	if batch > 0 || err != nil {
		return batch > 0, err
	}
	t := l.tables[0]
	q := client.Query{SQL: "SELECT 1 FROM " + schema.QuoteName(t.Name)}
	if t.Source != schema.None && l.UploadSource() != "" {
		q.SQL, q.Params = q.SQL+" WHERE "+schema.QuoteName(t.Columns[t.Source].Name)+" = $1", []any{l.UploadSource()}
	}
	q.SQL += " LIMIT 1"
	switch found, err := l.queryNumbers(ctx, q); {
	case len(found) > 0, isRefusal(err, refusal.Denied):
		return false, nil
	case err != nil:
		return false, err
	}
	return true, l.markDigested(ctx)
}

func (l *loader) markDigested(ctx context.Context) error {
	err := l.upload(ctx, client.Upload{
		Stream: l.digestedStream(), Batch: 1, State: encodeState(markState{stateVersion, l.tableIDs(), false}),
	})
	if isRefusal(err, refusal.WrongBatch) {
		return nil // another load has just done so
	}
	return err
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
		for n := 0; n < guessedBytes && len(rest) > 1 &&
			(line == likeliest || line == likeliest+1); n, rest = n+1, rest[1:] {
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
			if size >= l.batchBytes() {
				batches, size = batches+1, 0
			}
			size += batchShare(r)
			if batches <= position.Batch && r.Line <= g.line {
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
