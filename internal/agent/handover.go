package agent

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
)

// handOver moves to another stream the positions in those of a table's files that are now its to read, as when a tail has
// gained or lost a source column. What was spooled of them is still sent as it was read. Neither stream may be running.
func (s *stream) handOver(table string, to *stream) error {
	tails := s.tailsOf(table)
	own, ownErr := s.spooledLedger()
	theirs, theirErr := to.spooledLedger()
	if err := errors.Join(ownErr, theirErr); errors.Is(err, spool.ErrDamaged) {
		return nil // that stream's session goes back to the server's positions
	} else if err != nil {
		return err
	}
	// The first tail that leads to a file reads it, whichever its stream.
	rules := s.rules(tails, tails)
	for _, t := range own.Tails {
		if t.Table == table {
			tail.Take(rules, t.State)
		}
	}
	some := false
	for rank, in := range tails {
		moved := rules[rank].From
		if len(moved.Files) == 0 || !slices.Contains(to.inputs, in) {
			continue
		}
		own.forget(table, moved)
		for _, t := range theirs.Tails {
			if t.Table == table {
				moved = moved.Beyond(t.State)
			}
		}
		theirs.forget(table, moved)
		had := theirs.positions(in)
		theirs.setPositions(in, tail.State{Since: cmp.Or(moved.Since, had.Since), Files: slices.Concat(had.Files, moved.Files)})
		some = true
	}
	if !some {
		return nil
	}
	// If it ends between the two, the next start finds that the other stream is as far, and only forgets them.
	if err := to.spoolLedger(theirs); err != nil {
		return err
	}
	return s.spoolLedger(own)
}

// forget drops the positions in a table's files that another state has reached.
func (l *ledger) forget(table string, reached tail.State) {
	for i, t := range l.Tails {
		if t.Table == table {
			l.Tails[i].State = t.Beyond(reached)
		}
	}
}

func (s *stream) spoolLedger(l ledger) error {
	out := s.newOutbox()
	l.Writer = s.self
	out.ledger = l
	return out.append(&spool.Batch{}, nil, nil, nil)
}
