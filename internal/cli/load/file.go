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
	// older is the file of this load that was rotated away before it, or nil. follows is the last time before its own, or zero.
	older   *file
	follows time.Time
	// spooled is set if path is a copy of a pipe.
	spooled bool
	// live is set if a program may still be writing to it.
	live bool
	// digest identifies the content, once it has been read.
	digest string
	// end is the number of the first record that is not to be loaded, from 1, or 0. first is the hash of the first record.
	end   int64
	first uint64
	// firstSource owns its streams. It is "" unless rows name their sources.
	firstSource string
	// openRow is the identity of its last row, if that has no line end.
	openRow string
	// past is what earlier loads have stored of it.
	past *past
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
	for _, f := range l.files {
		if f.spooled {
			_ = os.Remove(f.path) // it is in the directory for such things
		}
	}
}

// start has the converter begin a file.
func (l *loader) start(f *file) error {
	written := cmp.Or(l.Times.Now, l.began)
	// Archives and builds set times such as 1970 or 1980, which say nothing.
	if f.modified.Year() > 1980 && f.modified.Before(written) {
		written = f.modified
	}
	return l.converter.Start(ingest.File{Name: f.name, Owner: f.owner, Read: l.began, Written: written, First: f.firstTime, Follows: f.follows})
}

// pass calls read with the records of each file in turn.
func (l *loader) pass(ctx context.Context, what string, read func(*file, *records) error) error {
	return l.eachFile(what, func(f *file, progress io.Writer) error { return l.readFile(ctx, f, progress, read) })
}

// reread visits the records of a file outside the passes that every file has.
func (l *loader) reread(ctx context.Context, f *file, visit func(*format.Record) error) error {
	return l.readFile(ctx, f, io.Discard, func(_ *file, r *records) error { return r.each(visit) })
}

func (l *loader) eachFile(what string, do func(f *file, progress io.Writer) error) error {
	var total int64
	for _, f := range l.files {
		total += f.size
	}
	progress := l.console.Progress(what, total)
	defer progress.Close() //nolint:errcheck // it is only a display
	for _, f := range l.files {
		err := do(f, progress)
		if code := refusal.CodeOf(err); code == refusal.BadRow || code == refusal.TooLarge {
			return fmt.Errorf("%s %w", f.name, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

func (l *loader) readFile(ctx context.Context, f *file, progress io.Writer, read func(*file, *records) error) error {
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer opened.Close() //nolint:errcheck // nothing was written
	r, stored := &records{ctx: ctx, file: f, sum: xxhash.New()}, io.TeeReader(io.LimitReader(opened, f.size), progress)
	if l.Parquet || l.Dialect == nil && l.Format == format.Unknown && parquetfile.HasMagic(opened) {
		// Parquet is not read in order, so its digest takes a reading of its own.
		if _, err := io.Copy(r.sum, stored); err != nil {
			return err
		}
		typed, err := parquetfile.Open(opened, f.size)
		if err != nil {
			return err
		}
		r.Reader = typed
		return errors.Join(read(f, r), typed.Close())
	}
	content, err := format.Decompress(stored)
	if err != nil {
		return err
	}
	if r.Reader, err = l.openText(f, io.TeeReader(content, r.sum)); err != nil {
		return err
	}
	return read(f, r)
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
	sum  hash.Hash64
}

// each visits the records that are to be loaded, and then checks that the file is as it was in earlier passes.
func (r *records) each(visit func(*format.Record) error) error {
	for n := int64(1); ; n++ {
		record, err := r.Next()
		if err == nil && n%1024 == 1 {
			err = context.Cause(r.ctx)
		}
		if err == nil && record != nil && (r.file.end == 0 || n < r.file.end) {
			err = visit(record)
		}
		if err != nil {
			return err
		}
		if record == nil {
			break
		}
	}
	digest := fmt.Sprintf("%x", r.sum.Sum64())
	if r.file.digest != "" && r.file.digest != digest {
		return errors.New("the file changed while it was being loaded")
	}
	r.file.digest = digest
	return nil
}
