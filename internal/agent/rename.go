package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// A machine that is renamed takes its spools along. Until the server has a batch under the
// new name, the old name's last batch says where to go on. Nothing more is sent under that.
//
// A central stream keeps its name instead. If it were abandoned, it would hold all its hosts back.
// Its position stays with the old name too, for as long as the token speaks for that.

// maxEarlier is how many of a machine's earlier names are remembered.
const maxEarlier = 8

// formerName is one that a spool had, with the batches that were its oldest and newest when that changed.
type formerName struct {
	Source string `json:"source"`
	route
	Oldest spool.ID `json:"oldest"`
	Newest spool.ID `json:"newest"`
}

// rename moves the spools of this machine's former name, if its present one has none.
func (a *agent) rename() error {
	own := a.newStream(a.source, mainStream)
	if _, err := os.Stat(own.dir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	old := a.formerStream()
	if old == nil {
		return nil
	}
	// The agent's own goes last, so that the next start finishes what an interrupted one has begun.
	for _, c := range old.centrals {
		if c.queue == nil {
			continue
		}
		kept := c.rivalry.course
		if len(kept.Earlier) == 0 {
			kept.Over, kept.Earlier = &spool.ID{}, []formerName{{Source: old.source, route: kept.route}}
		}
		if err := c.moveTo(own.central(c.table), kept); err != nil {
			return err
		}
	}
	earlier := old.rivalry.Earlier
	if mayHaveSent := len(earlier) == 0 || old.rivalry.Over != nil; mayHaveSent {
		earlier = slices.Insert(earlier[:min(len(earlier), maxEarlier-1)], 0, old.asFormer())
	}
	a.Log.Warn("this machine has a new name, and goes on from where it was; "+
		"unless another has the old name, run: hitherto sources retire "+old.source, "source", a.source)
	return old.moveTo(own, course{route: route{Stream: mainStream}, Earlier: earlier})
}

// formerStream returns, opened, the latest under another name that has had one of the agent's inputs, or nil.
// One with only other inputs belongs to another run.
func (a *agent) formerStream() (former *stream) {
	var latest time.Time
	for _, dir := range a.spools() {
		name, _ := url.QueryUnescape(filepath.Base(dir)) // what is not escaped is no stream's
		config, isOwn := *a.Config, false
		config.source, isOwn = strings.CutSuffix(name, " "+mainStream)
		info, err := os.Stat(dir)
		if !isOwn || err != nil || info.ModTime().Before(latest) {
			continue
		}
		own, centrals := (&agent{Config: &config, Options: a.Options}).streams()
		shares := false
		for _, s := range append(centrals, own) {
			if _, err := os.Stat(s.dir); err == nil && s.open() == nil {
				l, _ := s.spooledLedger() // a damaged one has no inputs
				shares = shares || a.sharesInputs(l)
			}
		}
		if shares && own.queue != nil {
			former, latest = own, info.ModTime()
		}
	}
	return former
}

func (a *agent) sharesInputs(l ledger) bool {
	for _, list := range l.Tables {
		if slices.ContainsFunc(list, func(f feeder) bool { return a.has(f) || f.File != "" && f.File == a.file }) {
			return true
		}
	}
	return slices.ContainsFunc(l.Tails, func(t tailLedger) bool { return slices.ContainsFunc(a.inputs, t.isOf) })
}

func (s *stream) asFormer() formerName {
	name := formerName{Source: s.source, route: s.rivalry.route}
	oldest, newest := s.queue.Span()
	if b, err := s.queue.Read(oldest, nil); err == nil {
		// The oldest is stored, unless it is the first of all. That has no rows, but may tell of a gap.
		if name.Oldest = b.ID; b.Input == nil && len(b.Entries) > 0 {
			name.Oldest = b.After
		}
	}
	if b, err := s.queue.Read(newest, nil); err == nil {
		name.Newest = b.ID
	}
	return name
}

func (s *stream) moveTo(next *stream, c course) error {
	if err := s.rivalry.save(c); err != nil {
		return err
	}
	return os.Rename(s.dir, next.dir)
}

// ownPosition is position for the stream in use. While that has none of the spool's batches, the ledger is from where they went before.
func (s *sender) ownPosition(ctx context.Context) (client.Stream, ledger, error) {
	r := &s.rivalry
	last, theirs, err := s.position(ctx, s.source, r.Stream)
	switch {
	case err != nil:
	case len(r.Earlier) > 0 && r.Over == nil:
		if err = s.enter(theirs); err == nil {
			return s.ownPosition(ctx)
		}
	case r.isUsed(theirs):
	case r.After != (spool.ID{}):
		theirs = ledger{Batch: r.After}
	case s.parent != nil && r.Stream == s.name:
		return s.keptPosition(ctx, last)
	default:
		theirs, err = s.formerLedger(ctx)
	}
	return last, theirs, err
}

// enter notes how a renamed agent has found its stream. It leaves that to any other agent that has used it.
func (s *sender) enter(theirs ledger) error {
	next := s.rivalry.course
	returns := slices.ContainsFunc(next.Earlier, func(name formerName) bool { return name.Source == s.source })
	own := theirs.Version == 0 || theirs.Writer.Place == s.self.Place || returns && theirs.Writer.Host == s.self.Host
	if own || next.Stream != s.name {
		next.Over = &theirs.Batch
	} else {
		next.Stream = s.asideOf(s.self.Place)
		s.rivalry.notice(s.stream, twinProblem(s.self.Host, theirs.Writer.Host))
	}
	return s.rivalry.save(next)
}

// formerLedger returns the last that the server has of the spool under any former name, or the zero one.
func (s *sender) formerLedger(ctx context.Context) (ledger, error) {
	for _, name := range s.rivalry.Earlier {
		_, theirs, err := s.position(ctx, name.Source, name.Stream)
		switch refused, _ := errors.AsType[*client.Error](err); {
		case refused != nil && refused.Status == http.StatusForbidden:
			return s.doubtFrom(name)
		case err != nil:
			return ledger{}, err
		case name.isUsed(theirs):
			// This machine is a copy of one that has gone on under the name.
			if theirs.Batch.Number > name.Newest.Number {
				theirs.Batch = name.Newest
			}
			return theirs, nil
		case name.After != (spool.ID{}):
			return ledger{Batch: name.After}, nil
		}
	}
	return ledger{}, nil
}

// doubtFrom returns where to go on if the server will not say how far a former name has got.
func (s *sender) doubtFrom(name formerName) (_ ledger, err error) {
	// A central stream has gone on under the name until now.
	if s.parent != nil && name.Newest == (spool.ID{}) {
		now, next := s.asFormer(), s.rivalry.course
		name.Oldest, name.Newest = now.Oldest, now.Newest
		next.Earlier = []formerName{name}
		err = s.rivalry.save(next)
	}
	s.doubted = name
	return ledger{Batch: name.Oldest}, err
}

// doubt returns why a batch may be stored already, or nil. Rows with a key can be sent again under a new name.
func (s *sender) doubt(b *spool.Batch, in *input) error {
	name := s.doubted
	if b.After != name.Oldest || b.ID.Number > name.Newest.Number || len(b.Entries) == 0 || in.kind == scanKind || len(in.rows.Key) > 0 {
		return nil
	}
	return fmt.Errorf("the token cannot ask whether it was stored under the machine's former name, %s", name.Source)
}

// keptPosition is ownPosition for a central stream that is new, unless the machine was renamed and has then lost its state.
func (s *sender) keptPosition(ctx context.Context, unused client.Stream) (client.Stream, ledger, error) {
	_, parent, err := s.position(ctx, s.parent.source, s.parent.name)
	kept := parent.Kept[s.table]
	if err != nil || kept == "" || kept == s.name {
		return unused, ledger{}, err
	}
	if err := s.rivalry.stepAside(kept, spool.ID{}); err != nil {
		return unused, ledger{}, err
	}
	return s.ownPosition(ctx)
}

// keptNames returns the central streams that have a former name of the machine in theirs, by table.
func (s *stream) keptNames() map[string]string {
	kept := map[string]string{}
	for _, c := range s.centrals {
		if !strings.HasPrefix(c.rivalry.Stream, c.name) {
			kept[c.table] = c.rivalry.Stream
		}
	}
	return kept
}
