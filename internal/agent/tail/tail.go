// Package tail follows the files that match some patterns, through rotation, and
// cuts what is written to them into pieces of whole records.
//
// Whoever stores the States together with the pieces read before it, and starts
// the next Tailer from there, gets each record once, and each file's in order.
// What cannot be recovered is reported.
//
// It polls. Notifications would not spare it any of this work, since they are
// lost while it is down, and do not come from network file systems.
package tail

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest"
)

// Limits.
const (
	// MaxRecordBytes is the size of the longest line. A longer one is rejected.
	MaxRecordBytes = 1 << 20
	// MaxFiles, for each rule, keeps the State, rotated files included, within what the server stores.
	MaxFiles = 10_000
)

const (
	// rotatedHold is Rule.Hold for a rotated file, whose writer has at most a last write to finish.
	rotatedHold = 2 * time.Second
	// linger is how long a rotated or deleted file stays open after its last change.
	linger = time.Minute
	// strayLinger is that for a file that was moved out of sight, and so could not be opened again.
	strayLinger = 24 * time.Hour
	// history is how much older than State.Since a rotated file must be, to need no position.
	history = 24 * time.Hour
)

// Options say what to follow.
type Options struct {
	Rules []Rule
	// Hurried does not wait for Hold with a last line that is a whole JSON object,
	// nor with the header of a short CSV file.
	Hurried bool
	// Now is time.Now, unless a test sets it.
	Now func() time.Time
}

// Outlet takes what a Tailer reads. A piece's bytes are valid only during the call.
type Outlet interface {
	Add(Piece)
	// Reject tells of a place in a file from which no record came.
	Reject(at Piece, cause string)
}

// Tailer follows files. It is not safe for concurrent use.
type Tailer struct {
	Options
	rules []*rule
	// cursors are in the order in which one family's are to be read.
	cursors []*cursor
	// matched has the rules that led to a name, and missing those that name one file, which is not there.
	matched map[*rule]bool
	missing []*rule
	// looked is when the last survey began, and surveyed the last that found every file and saw no rotation under way.
	// complete is the last of those in which no file was missing.
	looked, surveyed, complete time.Time
	// resuming is set until the first survey is over. What that one finds happened unobserved.
	resuming bool
	problems []error
	gaps     []gap
	changed  bool
	buf      []byte
}

// gap is a Reject that waits for an Outlet.
type gap struct {
	at    ingest.Piece
	cause string
}

// New returns a Tailer. Close it after use.
func New(o Options) (*Tailer, error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	rules, err := parseRules(o.Rules)
	if err != nil {
		return nil, err
	}
	t := &Tailer{Options: o, rules: rules, resuming: true}
	t.resume()
	return t, nil
}

// Close closes the files.
func (t *Tailer) Close() {
	for _, c := range t.cursors {
		c.close()
	}
}

// Read passes on about so many bytes of what the last Survey found for one of the Rules,
// and reports whether that has more.
func (t *Tailer) Read(rank, budget int, out Outlet) (more bool) {
	for _, g := range t.gaps {
		out.Reject(Piece{Piece: g.at}, g.cause)
	}
	t.gaps = nil
	for _, family := range t.unread(t.rules[rank]) {
		for _, c := range family {
			if budget -= t.readFile(c, budget, out); budget <= 0 {
				return true
			}
			// The next file waits for this one's last line, but not for a writer that never moves on.
			if c.rewritten || c.pending() && c.rotated() && t.looked.Sub(c.rotatedAt) < 2*rotatedHold {
				break
			}
		}
	}
	return false
}

// unread returns a rule's cursors that have something to read, by family. The family that was
// written longest ago comes first, so files named by date are in order, and a busy one starves no other.
func (t *Tailer) unread(r *rule) [][]*cursor {
	var families [][]*cursor
	index := map[name]int{}
	for _, c := range t.cursors {
		if c.rule != r || !c.pending() || c.content == nil {
			continue
		}
		if _, seen := index[c.home()]; !seen {
			index[c.home()], families = len(families), append(families, nil)
		}
		families[index[c.home()]] = append(families[index[c.home()]], c)
	}
	slices.SortStableFunc(families, func(a, b []*cursor) int { return cmp.Compare(a[0].Modified, b[0].Modified) })
	return families
}

// Through returns an instant such that all that was written before it has been passed on, or the zero time.
func (t *Tailer) Through() time.Time {
	through := t.complete
	for _, c := range t.cursors {
		if c.behind() && c.through.Before(through) {
			through = c.through
		}
	}
	if len(t.gaps) > 0 {
		return time.Time{}
	}
	return through
}

// Problem returns why not everything can be read just now, or nil.
func (t *Tailer) Problem() error {
	problems := slices.Clone(t.problems)
	for _, c := range t.cursors {
		if c.err != nil {
			problems = append(problems, c.err)
		}
	}
	if len(problems) > 1 {
		return fmt.Errorf("%w, and %d more", problems[0], len(problems)-1)
	}
	return errors.Join(problems...)
}

// Resting reports whether nothing is left to do until a file changes, given that Read reported no more.
// It also names the files that end in an unfinished record.
func (t *Tailer) Resting(since time.Time) (resting bool, unfinished []string) {
	for _, c := range t.cursors {
		switch {
		case !c.behind() || c.err != nil || !c.through.Before(since):
		case c.unfinished && !c.rotated():
			unfinished = append(unfinished, string(c.Name))
		case len(t.problems) == 0 || c.content != nil:
			return false, nil
		}
	}
	return len(t.problems) > 0 || !t.surveyed.Before(since), unfinished
}

// Matched reports whether the last Survey found a name that one of the Rules matches.
func (t *Tailer) Matched(rank int) bool { return t.matched[t.rules[rank]] }

// Awaited says what holds Through back although nothing has failed:
// named files that are not there, and lines that were left unfinished.
func (t *Tailer) Awaited() (remarks []string) {
	for _, r := range t.missing {
		remarks = append(remarks, "no file matches "+r.Pattern)
	}
	for _, c := range t.cursors {
		if c.unfinished && c.pending() && t.still(c) && !t.final(c) {
			remarks = append(remarks,
				fmt.Sprintf("%s ends in half a line or event; end it, or set hold to have it sent as it is", c.Name))
		}
	}
	return remarks
}

// Changed reports whether the States are worth storing again.
func (t *Tailer) Changed() bool { return t.changed }

// States returns, for each rule, the positions after all that has been passed on.
// Call it after Read, which also passes on the gaps.
func (t *Tailer) States() []State {
	t.changed = false
	states := make([]State, len(t.rules))
	for i, r := range t.rules {
		states[i] = State{Since: r.since, Files: slices.Clone(r.shelved)}
	}
	for _, c := range t.cursors {
		if s := &states[c.rule.rank]; !c.empty() {
			s.Files = append(s.Files, c.Position)
		}
	}
	return states
}
