package input

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/journal"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

const journalGap = "gap: the journal no longer has the entry that was read last, so those right after it may be lost"

// errFull stops journalctl. It would pass over entries that are deleted while it waits, but a new one shows the gap.
var errFull = errors.New("the spool is full")

// journalReader spools a journal's entries.
type journalReader struct {
	*reader
	journal journal.Journal
	// cursor is that of the last entry that was read. Those in text are not in the batch yet.
	cursor journal.Cursor
	text   []byte
	// sighted is the entry that was the journal's last at the time looked, until it is read.
	sighted         journal.Cursor
	looked, through time.Time
}

// followJournal first reads what is there, since only a journalctl that ends tells that it has given all.
func (r *reader) followJournal(ctx context.Context) error {
	for r.out.AwaitRoom(ctx) == nil {
		j := &journalReader{reader: r, journal: r.input.Journal(), cursor: r.out.Checkpoint().Cursors[r.input.Key()]}
		err := j.read(ctx, false)
		if err == nil && !r.env.Once {
			err = j.read(ctx, true)
		}
		if !errors.Is(err, errFull) {
			return err
		}
	}
	return nil
}

func (j *journalReader) read(ctx context.Context, follow bool) error {
	began := time.Now()
	entries := j.journal.Read(ctx, j.cursor, follow)
	defer entries.Close()
	ticker := time.NewTicker(min(trickle, j.env.Interval/2))
	defer ticker.Stop()
	for err := error(nil); ; {
		select {
		case e, open := <-entries.C:
			if !open {
				if entries.Err() == nil {
					j.through = began
				}
				return errors.Join(j.spool(ctx), entries.Err())
			}
			if j.add(e); len(j.text) >= j.batchBytes() {
				err = j.spool(ctx)
			}
		case <-ticker.C:
			if follow && time.Since(j.looked) >= j.env.Interval/2 {
				err = j.look(ctx)
			}
			err = errors.Join(err, j.spool(ctx))
		}
		if err != nil {
			return err
		}
	}
}

// look asks for the journal's last entry. Once that has been read, so has all that was there.
func (j *journalReader) look(ctx context.Context) (err error) {
	if j.sighted != "" && len(j.text) > 0 { // the reading is on its way there
		return nil
	}
	j.looked = time.Now()
	j.sighted, err = j.journal.Last(ctx)
	if err == nil && (j.sighted == "" || j.sighted.Is(j.cursor)) {
		j.sighted, j.through = "", j.looked
	}
	return err
}

func (j *journalReader) add(e journal.Entry) {
	if e.AfterGap {
		j.reject(j.cursor, journalGap)
	}
	if j.cursor = e.Cursor; e.Text == nil {
		j.reject(e.Cursor, journal.ErrTooLong.Error())
	}
	j.text = append(j.text, e.Text...)
	if j.sighted != "" && j.sighted.Is(e.Cursor) {
		j.sighted, j.through = "", j.looked
	}
}

func journalPiece(name string, text []byte) tail.Piece {
	return tail.Piece{Piece: ingest.Piece{File: name, Line: 1, Read: time.Now(), Text: text}}
}

func (j *journalReader) endPiece() {
	if len(j.text) > 0 {
		j.batch.Add(journalPiece(j.input.Target(), j.text))
		j.text = j.text[:0]
	}
}

// reject has the cursor for its text, by which a person can look, and a part of the batch can end there.
func (j *journalReader) reject(at journal.Cursor, cause string) {
	j.endPiece()
	j.Reject(journalPiece(j.input.Target(), at.JSON()), cause)
}

func (j *journalReader) spool(ctx context.Context) error {
	progress := spool.Progress{Through: j.through}
	if j.endPiece(); len(j.batch.Entries) == 0 {
		if !j.through.IsZero() { // or else the problem of the last try still stands
			j.report(progress)
		}
		return nil
	}
	err := j.flush(ctx, j.input, progress, func(c *spool.Checkpoint) { c.Cursors[j.input.Key()] = j.cursor })
	if err == nil && !j.out.HasRoom() {
		return errFull
	}
	return err
}

// previewJournal is Preview for a journal.
func previewJournal(ctx context.Context, j journal.Journal, show func(ingest.Piece) error) error {
	entries := j.Read(ctx, "", false)
	defer entries.Close()
	for e := range entries.C {
		if err := show(journalPiece(j.Directory, e.Text).Piece); err != nil {
			return err
		}
	}
	return entries.Err()
}
