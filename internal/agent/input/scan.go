package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Unless it is told how often to run, a scan rests scanRest times as long as it took, up to maxScanRest.
const (
	scanRest    = 10
	maxScanRest = time.Hour
)

func newScanner(env *config.Env, in *config.Input, dir string, mounts scan.Mounts) (*scan.Scanner, error) {
	return scan.New(scan.Options{
		Root: in.Target(), Text: in.Text, Encoding: in.Rows.Encoding, Exclude: in.Exclude, Skip: env.State,
		Index: filepath.Join(dir, "scan-"+in.Key()+".index"), Mounts: mounts,
	})
}

// scan runs a scan input. The server's table is its memory, so it starts only once that has all earlier batches.
func (r *reader) scan(ctx context.Context) error {
	if err := r.out.AwaitStored(ctx); err != nil {
		return err
	}
	scanner, err := newScanner(r.env, r.input, r.out.Dir, r.mounts())
	if err != nil {
		return err
	}
	var restored tableVersion
	period := cmp.Or(r.input.Every, r.env.Interval)
	for first := true; ; first = false {
		// An edit that the answer does not show comes after this instant, up to which the pass will vouch.
		asked := time.Now()
		version, err := r.tableVersion(ctx)
		for err != nil && !first && sleep(ctx, r.env.Interval) {
			r.report(spool.Progress{Problem: err})
			asked = time.Now()
			version, err = r.tableVersion(ctx)
		}
		if err != nil {
			return err
		}
		if version != restored {
			if err := r.out.AwaitStored(ctx); err != nil {
				return err
			}
			if err := scanner.Restore(ctx, r.env.Client, r.input.Rows.Table, r.env.Source); err != nil {
				return err
			}
			restored = version
		}
		began := time.Now()
		var p spool.Progress
		if p.Problem, err = r.scanOnce(ctx, scanner); err != nil {
			return err
		}
		if p.Problem == nil {
			p.Through, p.Table = asked, version.id
		}
		// The first pass may hash everything, which says little of the next.
		rest := period
		if r.input.Every == 0 {
			if p.Period = min(max(period, scanRest*time.Since(began)), maxScanRest); !first {
				rest = p.Period
			}
		}
		r.report(p)
		if r.env.Once || !sleep(ctx, time.Until(began.Add(rest))) {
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
func (r *reader) tableVersion(ctx context.Context) (tableVersion, error) {
	refusals := r.out.Refusals.Load()
	t, err := r.env.Client.Table(ctx, r.input.Rows.Table)
	refused, ok := errors.AsType[*client.Error](err)
	if ok && refused.Status == http.StatusNotFound {
		if _, err = r.env.MakeTable(ctx, r.input.ScanTable()); err == nil {
			t, err = r.env.Client.Table(ctx, r.input.Rows.Table)
		}
	}
	return tableVersion{schema.TableID(t.ID), t.EditedSeq, refusals}, err
}

// mounts returns those that were last spooled.
func (r *reader) mounts() scan.Mounts { return r.out.Checkpoint().Scans[r.input.Key()] }

func (r *reader) scanOnce(ctx context.Context, scanner *scan.Scanner) (problem, err error) {
	flush := func() error {
		return r.flush(ctx, r.input, r.last, func(c *spool.Checkpoint) { c.Scans[r.input.Key()] = scanner.Mounts() })
	}
	pass := &scanPass{root: r.input.Target(), limit: r.batchBytes(), emit: func(p ingest.Piece) error {
		if err := r.out.AwaitRoom(ctx); err != nil {
			return err
		}
		r.batch.Add(tail.Piece{Piece: p})
		return flush()
	}}
	problem, err = pass.run(ctx, scanner)
	if err == nil && !scanner.Mounts().Equal(r.mounts()) {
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
		s.first = fmt.Errorf("cannot read %s: %w", path, err)
	}
}
