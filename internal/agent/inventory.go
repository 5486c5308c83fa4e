package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Unless it is told how often to run, a scan rests scanRest times as long as it took, up to maxScanRest.
const (
	scanRest    = 10
	maxScanRest = time.Hour
)

func (a *agent) newScanner(in *input, dir string, mounts scan.Mounts) (*scan.Scanner, error) {
	index := filepath.Join(dir, "scan-"+digest(in.key())+".index")
	return scan.New(scan.Options{
		Root: in.target(), Text: in.text, Encoding: in.rows.Encoding,
		Exclude: in.exclude, Skip: a.state, Index: index, Mounts: mounts,
	})
}

// scanTable returns the table that a scan makes if there is none.
func (in *input) scanTable() *schema.Table {
	t := scan.Table(in.table())
	for _, s := range in.rows.Set {
		if t.Find(s.Column) == schema.None {
			t.Columns = append(t.Columns, schema.Column{Name: s.Column, Type: schema.Text})
		}
	}
	return t
}

// scan runs a scan input. The server's table is its memory, so it starts only once that has all earlier batches.
func (f *feed) scan(ctx context.Context) error {
	if !f.drain(ctx) {
		return nil
	}
	scanner, err := f.newScanner(f.input, f.dir, f.mounts())
	if err != nil {
		return err
	}
	var restored tableVersion
	period := cmp.Or(f.input.every, f.interval)
	for first := true; ; first = false {
		// An edit that the answer does not show comes after this instant, up to which the pass will vouch.
		asked := time.Now()
		version, err := f.tableVersion(ctx)
		for err != nil && !first && sleep(ctx, f.interval) {
			f.report(f.input, progress{problem: err})
			asked = time.Now()
			version, err = f.tableVersion(ctx)
		}
		if err != nil {
			return err
		}
		if version != restored {
			if !f.drain(ctx) {
				return nil
			}
			if err := scanner.Restore(ctx, f.client, f.input.table(), f.source); err != nil {
				return err
			}
			restored = version
		}
		began := time.Now()
		var p progress
		if p.problem, err = f.scanOnce(ctx, scanner); err != nil {
			return err
		}
		if p.problem == nil {
			p.through, p.table = asked, version.id
		}
		// The first pass may hash everything, which says little of the next.
		rest := period
		if f.input.every == 0 {
			if p.period = min(max(period, scanRest*time.Since(began)), maxScanRest); !first {
				rest = p.period
			}
		}
		if f.report(f.input, p); f.Once || !sleep(ctx, time.Until(began.Add(rest))) {
			return nil
		}
	}
}

// tableVersion changes when a scan's table may have come to differ from what the scan has sent.
type tableVersion struct {
	id               schema.TableID
	edited, refusals int64
}

// tableVersion asks the server, and makes the table if there is none.
func (f *feed) tableVersion(ctx context.Context) (tableVersion, error) {
	refusals := f.refusals.Load()
	t, err := f.client.Table(ctx, f.input.table())
	if refused, ok := errors.AsType[*client.Error](err); ok && refused.Status == http.StatusNotFound {
		if _, err = f.ensureTable(ctx, f.input.scanTable()); err == nil {
			t, err = f.client.Table(ctx, f.input.table())
		}
	}
	return tableVersion{schema.TableID(t.ID), t.EditedSeq, refusals}, err
}

// mounts returns those that were last spooled.
func (f *feed) mounts() scan.Mounts {
	f.appending.Lock()
	defer f.appending.Unlock()
	return f.ledger.Scans[digest(f.input.key())]
}

func (f *feed) scanOnce(ctx context.Context, scanner *scan.Scanner) (problem, err error) {
	flush := func() error {
		return f.flush(ctx, f.input, f.current(f.input), func(l *ledger) { l.setMounts(f.input, scanner.Mounts()) })
	}
	pass := &scanPass{root: f.input.target(), limit: f.batchBytes(), emit: func(p ingest.Piece) error {
		if !f.waitForRoom(ctx) {
			return ctx.Err()
		}
		f.batch.Add(tail.Piece{Piece: p})
		return flush()
	}}
	problem, err = pass.run(ctx, scanner)
	if err == nil && !scanner.Mounts().Equal(f.mounts()) {
		err = flush()
	}
	return problem, err
}

// scanPass gathers the rows of one pass into pieces.
type scanPass struct {
	root  string
	limit int
	emit  func(ingest.Piece) error

	rows       []byte
	unreadable int
	first      error
}

// run returns what kept the pass from seeing everything, and any error after which the scanner is of no more use.
func (s *scanPass) run(ctx context.Context, scanner *scan.Scanner) (problem, err error) {
	if err = scanner.Pass(ctx, s); errors.Is(err, scan.ErrRoot) {
		problem, err = err, nil
	} else if problem = s.first; s.unreadable > 1 {
		problem = fmt.Errorf("%w, and %d more", s.first, s.unreadable-1)
	}
	if err == nil && len(s.rows) > 0 {
		err = s.flush()
	}
	return problem, err
}

// Row implements scan.Outlet.
func (s *scanPass) Row(line []byte) error {
	if s.rows = append(append(s.rows, line...), '\n'); len(s.rows) < s.limit {
		return nil
	}
	return s.flush()
}

func (s *scanPass) flush() error {
	err := s.emit(ingest.Piece{File: s.root, Line: 1, Text: s.rows, Read: time.Now()})
	s.rows = s.rows[:0]
	return err
}

// Unreadable implements scan.Outlet.
func (s *scanPass) Unreadable(path string, err error) {
	if s.unreadable++; s.first == nil {
		if wrapped, ok := errors.AsType[*os.PathError](err); ok {
			err = wrapped.Err
		}
		s.first = fmt.Errorf("cannot read %s: %w", path, err)
	}
}
