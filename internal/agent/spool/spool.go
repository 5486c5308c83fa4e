// Package spool owns what an agent keeps on disk for one stream. It is the only link between its inputs and its sender.
//
// Batches stay in order, from before they are sent until they are stored. The newest that was stored is kept too. Each
// has the checkpoint after it, so no two files ever have to change together. A batch is durable once Append returns,
// and is read as it was written or not at all. The progress that is given for a batch covers no later one.
package spool

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const extension = ".batch"

// Options say where a spool is, and how much it takes.
type Options struct {
	Dir string
	// Stream is where its batches go, unless its Route says otherwise.
	Stream string
	// Limit is the size of the waiting batches at which it has no room.
	Limit int64
	Log   *slog.Logger
}

// Spool is a directory of batches. Any goroutines may append and report, while one reads and acknowledges.
type Spool struct {
	Options
	// Changed rings when a batch comes or is stored, and when an input reports.
	Changed bell.Bell
	// Refusals counts the batches that the server refused. After one, a scan no longer knows what the server has.
	Refusals atomic.Int64
	// Damage says why the newest batch had no checkpoint at the start. Nothing may be appended then, until Reset.
	Damage error

	// appending is held while a batch is written, and guards run and checkpoint.
	appending  sync.Mutex
	run        string
	checkpoint Checkpoint

	mu    sync.Mutex
	route Route
	// files have rising numbers. Those up to stored are on the server, as far as is known.
	files  []file
	stored Number
	// size is that of all the files that it has had.
	size     int64
	progress map[string]Progress
	full     bool
}

type file struct {
	number Number
	// reader is the one whose progress it belongs to, or "" if that may be any.
	reader string
	// before is the spool's size before it, and reached is how far the inputs had got when the next one came.
	before  int64
	reached Snapshot
}

// Open makes the directory if need be. A last batch that was not written whole is dropped: it was never sent.
func Open(o Options) (*Spool, error) {
	s := &Spool{Options: o, run: newRun(), progress: map[string]Progress{}}
	if err := cmp.Or(disk.MakeDirs(o.Dir, 0o700), s.list(), s.loadRoute()); err != nil {
		return nil, err
	}
	b, err := s.newest()
	if errors.Is(err, ErrDamaged) {
		torn := s.files[len(s.files)-1]
		s.files, s.size = s.files[:len(s.files)-1], torn.before
		if err = os.Remove(s.path(torn.number)); err == nil {
			b, err = s.newest()
		}
	}
	if errors.Is(err, ErrDamaged) {
		s.Damage, err = err, nil
	} else if err == nil {
		s.checkpoint, err = DecodeCheckpoint(b.State)
	}
	return s, err
}

func newRun() string { return rand.Text()[:12] }

func (s *Spool) list() error {
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		n, _ := strconv.ParseInt(strings.TrimSuffix(entry.Name(), extension), 10, 40) // longer names would not sort
		if n <= 0 || entry.Name() != filepath.Base(s.path(Number(n))) {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		s.files, s.size = append(s.files, file{number: Number(n), before: s.size}), s.size+info.Size()
	}
	return err
}

// newest returns an empty batch if there is none.
func (s *Spool) newest() (*Batch, error) {
	if _, n := s.Span(); n > 0 {
		return s.Read(n)
	}
	return &Batch{}, nil
}

func (s *Spool) path(n Number) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%012d%s", n, extension))
}

// index returns the place of the first file after a batch. It needs mu.
func (s *Spool) index(after Number) int {
	return sort.Search(len(s.files), func(i int) bool { return s.files[i].number > after })
}

// Span returns the numbers of the oldest and the newest batch, which are 0 if there is none.
func (s *Spool) Span() (oldest, newest Number) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) == 0 {
		return 0, 0
	}
	return s.files[0].number, s.files[len(s.files)-1].number
}

// Waiting returns the first batch that is not known to be stored, or 0, and the count and size of all such.
func (s *Spool) Waiting() (first Number, count int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.files[s.index(s.stored):]
	if len(waiting) == 0 {
		return 0, 0, 0
	}
	return waiting[0].number, len(waiting), s.size - waiting[0].before
}

// Checkpoint returns a copy of that after the newest batch, or the zero one.
func (s *Spool) Checkpoint() Checkpoint {
	s.appending.Lock()
	defer s.appending.Unlock()
	return s.checkpoint.clone()
}

// Amend changes the checkpoint that the next batch starts from, in a way that could be done again after a crash.
func (s *Spool) Amend(edit func(*Checkpoint)) {
	s.appending.Lock()
	defer s.appending.Unlock()
	edit(&s.checkpoint)
}

// Append numbers a batch and makes it durable, with the checkpoint as edit, which may be nil, leaves it.
// It takes the progress after the batch in the same step. After an error the spool is as it was.
func (s *Spool) Append(b *Batch, edit func(*Checkpoint), after ...Progress) (err error) {
	s.appending.Lock()
	defer s.appending.Unlock()
	next := s.checkpoint.clone()
	if edit != nil {
		edit(&next)
	}
	_, newest := s.Span()
	b.After, b.ID = s.checkpoint.Batch, ID{Run: s.run, Number: newest + 1}
	next.Batch = b.ID
	if b.State, err = next.Encode(); err != nil {
		return err
	}
	size, err := b.write(s.path(b.ID.Number))
	if err != nil {
		_ = os.Remove(s.path(b.ID.Number)) // the next try replaces it in any case
		return fmt.Errorf("the spool cannot be written: %w", err)
	}
	s.checkpoint = next

	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.files); n > 0 {
		s.files[n-1].reached = s.snapshot()
	}
	added := file{number: b.ID.Number, before: s.size}
	if len(after) == 1 {
		added.reader = after[0].Reader
	}
	s.files, s.size = append(s.files, added), s.size+size
	s.report(after...)
	return nil
}

// writeSynced makes a file durable, with its name.
func writeSynced(path string, parts ...[]byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		_, err = f.Write(parts[i])
	}
	if err := cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return disk.OS{}.SyncDir(filepath.Dir(path))
}

// Read returns a batch.
func (s *Spool) Read(n Number) (*Batch, error) { return s.ReadInto(n, &bytes.Buffer{}) }

// ReadInto returns one that is valid until buf is used again.
func (s *Spool) ReadInto(n Number, buf *bytes.Buffer) (b *Batch, err error) {
	f, err := os.Open(s.path(n))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", s.path(n), ErrDamaged)
	} else if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // nothing was written
	buf.Reset()
	if _, err := buf.ReadFrom(f); err != nil {
		return nil, err
	}
	if b, err = decodeBatch(buf.Bytes(), n); err != nil {
		return nil, fmt.Errorf("%s: %w", s.path(n), err)
	}
	return b, nil
}

// After yields those of the batches after n that can be read. Each is valid only while it is yielded.
func (s *Spool) After(n Number) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		s.mu.Lock()
		files := slices.Clone(s.files[s.index(n):])
		s.mu.Unlock()
		var buf bytes.Buffer
		for _, f := range files {
			b, err := s.ReadInto(f.number, &buf)
			if err == nil && !yield(b) {
				return
			}
		}
	}
}

// Find returns how far the server has the spool's batches, by number and mark, if its last is the one given.
func (s *Spool) Find(last ID) (stored ID, found bool, err error) {
	oldest, _ := s.Span()
	// The batch that was stored last may be damaged or gone, and yet be named by the next.
	for _, n := range []Number{last.Number, oldest, last.Number + 1} {
		switch b, err := s.Read(n); {
		case errors.Is(err, ErrDamaged):
		case err != nil:
			return ID{}, false, err
		case b.ID == last.Whole() && b.has(last.Upto):
			return last, true, nil
		case b.After == last:
			return ID{Number: n - 1}, true, nil
		}
	}
	return ID{}, false, nil
}

// Stored notes that the server has the batches up to n, and no later ones. It deletes those before n.
func (s *Spool) Stored(n Number) error {
	defer s.Changed.Ring()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.stored = n; len(s.files) > 0 && s.files[0].number < n; s.files = s.files[1:] {
		err := os.Remove(s.path(s.files[0].number))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Reset empties the spool, to go on from another checkpoint. No input may be running.
// It deletes from the oldest, so that what an interruption leaves is still a run of batches with its checkpoint.
func (s *Spool) Reset(from Checkpoint) error {
	_, newest := s.Span()
	if err := s.Stored(newest + 1); err != nil {
		return err
	}
	s.run, s.checkpoint, s.Damage = newRun(), from, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored, s.progress, s.full = 0, map[string]Progress{}, false
	return nil
}
