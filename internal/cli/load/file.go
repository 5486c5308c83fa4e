package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/parquetfile"
)

// file is input that can be read several times.
type file struct {
	name, path, owner string
	// size is fixed at the start, so that a log that grows reads the same in each pass.
	size int64
	// modified is zero for a pipe, and firstTime and lastTime unless a record has a time.
	modified, firstTime, lastTime time.Time
	// older is the file of this load that was rotated away before it, or nil.
	// follows is the last time before its own, or zero.
	older   *file
	follows time.Time
	// spooled is set if path is a copy of a pipe.
	spooled bool
	// live is set if a program may still be writing to it.
	live bool
	// digest identifies the content, once it has been read.
	digest string
	// end is the number of the first record that is not to be loaded, from 1, or 0.
	// first is the hash of the first record.
	end   int64
	first uint64
	// blockEnds has the number of records up to the end of each block, once it has been read.
	blockEnds []int64
	// firstSource owns its streams. It is "" unless rows name their sources.
	firstSource string
	// openRow is the identity of its last row, if that has no line end.
	openRow string
	// past is what earlier loads have stored of it.
	past *past
	// firstRow is its first that has no fault, or nil.
	firstRow *firstRow
	// stashed has all its batches, or is nil.
	stashed []stashedBatch
}

func (l *loader) openFiles(paths []string) error {
	for _, path := range paths {
		f := &file{name: path, path: path}
		l.files = append(l.files, f)
		if err := f.measure(l.console.Stdin()); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) measure(stdin io.Reader) error {
	if f.path == "-" {
		f.name = "stdin"
		return f.spool(stdin)
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer opened.Close() //nolint:errcheck // nothing was written
	info, err := opened.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory; name the files in it", f.name)
	case !info.Mode().IsRegular():
		return f.spool(opened)
	}
	f.size, f.owner, f.modified = info.Size(), fileinfo.Owner(f.path, info), info.ModTime()
	f.live = time.Since(info.ModTime()) < liveFor && !format.IsCompressed(opened)
	return nil
}

func (f *file) spool(r io.Reader) error {
	copied, err := os.CreateTemp("", "hitherto-load-")
	if err != nil {
		return err
	}
	f.path, f.spooled = copied.Name(), true
	f.size, err = io.Copy(copied, r)
	return errors.Join(err, copied.Close())
}

func (l *loader) closeFiles() {
	l.stash.clear()
	for _, f := range l.files {
		if f.spooled {
			_ = os.Remove(f.path) // it is in the directory for such things
		}
	}
}

// start has a converter begin a file, or a block of one, whose times follow another.
func (l *loader) start(c *ingest.Converter, f *file, follows time.Time) error {
	written := cmp.Or(l.Times.Now, l.began)
	// Archives and builds set times such as 1970 or 1980, which say nothing.
	if f.modified.Year() > 1980 && f.modified.Before(written) {
		written = f.modified
	}
	return c.Start(ingest.File{
		Name: f.name, Owner: f.owner, Read: l.began, Written: written, First: f.firstTime, Follows: follows,
	})
}

// pass calls read with the records of each file in turn.
func (l *loader) pass(ctx context.Context, what string, read func(*file, *records) error) error {
	return l.eachFile(what, func(f *file, progress func(int64)) error { return l.readFile(ctx, f, progress, read) })
}

// errEnough ends a visit before the end of its file.
var errEnough = errors.New("the rest is not needed")

// reread visits the records of a file outside the pass that every file has.
func (l *loader) reread(ctx context.Context, f *file, visit func(*format.Record) error) error {
	return l.readFile(ctx, f, func(int64) {}, func(_ *file, r *records) error { return r.each(visit) })
}

func (l *loader) eachFile(what string, do func(f *file, progress func(int64)) error) error {
	var total int64
	for _, f := range l.files {
		total += f.size
	}
	progress, end := l.console.Progress(what, total)
	defer end()
	for _, f := range l.files {
		if err := do(f, progress); err != nil {
			return f.blame(err)
		}
	}
	return nil
}

func (f *file) blame(err error) error {
	code := refusal.CodeOf(err)
	if code == refusal.BadRow || code == refusal.TooLarge {
		return fmt.Errorf("%s %w", f.name, err)
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

func (l *loader) readFile(ctx context.Context, f *file, progress func(int64), read func(*file, *records) error) error {
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer opened.Close() //nolint:errcheck // nothing was written
	r := &records{ctx: ctx, file: f, sum: xxhash.New(), blockBytes: max(1, l.batchBytes()/blocksPerBatch)}
	stored := progressReader{io.LimitReader(opened, f.size), progress}
	if l.Parquet || l.Dialect == nil && l.Format == format.Unknown && parquetfile.HasMagic(opened) {
		typed, err := parquetfile.Open(opened, f.size)
		if err != nil {
			return err
		}
		if len(l.tables) > 0 {
			typed.Into(l.tables[0])
		} else if l.existing[0] != nil {
			typed.Into(l.existing[0])
		}
		r.Reader, r.undigested = typed, stored
		return errors.Join(read(f, r), typed.Close())
	}
	content, err := format.Decompress(stored)
	if err != nil {
		return err
	}
	if r.Reader, err = l.openText(f, io.TeeReader(content, r.sum)); err != nil {
		return err
	}
	if l.Dialect == nil {
		r.divider = format.DividerOf(r.Reader)
	}
	return read(f, r)
}

type progressReader struct {
	r        io.Reader
	progress func(int64)
}

func (p progressReader) Read(b []byte) (int, error) {
	n, err := p.r.Read(b)
	p.progress(int64(n))
	return n, err
}

func (l *loader) openText(f *file, content io.Reader) (format.Reader, error) {
	if l.Dialect != nil {
		return l.Dialect.Open(content, l.Encoding)
	}
	_, named := format.SplitName(filepath.ToSlash(f.name))
	return format.NewReader(content, cmp.Or(l.Format, named), l.Encoding)
}

// records is one pass over one file.
type records struct {
	format.Reader
	ctx  context.Context
	file *file
	// divider is nil unless blocks can be read side by side.
	divider    format.Divider
	blockBytes int
	sum        hash.Hash64
	// undigested is a file that is not read in order, and so takes a reading of its own for its sum.
	// It is nil for text.
	undigested io.Reader
}

// each visits the records that are to be loaded, in turn.
func (r *records) each(visit func(*format.Record) error) error {
	for n := int64(1); ; n++ {
		record, err := r.Next()
		if err == nil && record != nil && (r.file.end == 0 || n < r.file.end) {
			err = visit(record)
		}
		switch err = cmp.Or(err, r.ctx.Err()); {
		case errors.Is(err, errEnough):
			return nil
		case err != nil:
			return err
		case record == nil:
			return r.checkDigest()
		}
	}
}

func (r *records) checkDigest() error {
	if r.undigested != nil {
		if _, err := io.Copy(r.sum, r.undigested); err != nil {
			return err
		}
	}
	digest := fmt.Sprintf("%x", r.sum.Sum64())
	if r.file.digest != "" && r.file.digest != digest {
		return errors.New("the file changed while it was being loaded")
	}
	r.file.digest = digest
	return nil
}
