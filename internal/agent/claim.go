package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// frontier is how far a stream's inputs had got at some moment. The zero frontier vouches for nothing.
type frontier struct {
	at       time.Time
	progress map[*input]progress
}

// reach is how far some inputs of one table have read.
type reach struct {
	// Through is how far all of them have, or the zero time.
	Through time.Time `json:"through,omitzero"`
	// Lateness is the most that one has configured. Learned is set if one has left it to the server.
	Lateness time.Duration `json:"lateness_ns,omitempty"`
	Learned  bool          `json:"learned,omitempty"`
	// Filled has the tables, all of one name, that scans and commands have made equal to what they saw. It says nothing of another.
	Filled []schema.TableID `json:"filled,omitempty"`
}

// and returns the reach of two sets of inputs together.
func (r reach) and(other reach) reach {
	return reach{
		Through: earlier(r.Through, other.Through), Lateness: max(r.Lateness, other.Lateness),
		Learned: r.Learned || other.Learned, Filled: slices.Concat(r.Filled, other.Filled),
	}
}

// claim is what a stream can say of one table.
type claim struct {
	table string
	reach
	// idle is set if the stream has no input for the table, and so is never behind with it.
	idle bool
}

// claims returns what can be said of each of the stream's tables once a batch is stored.
func (s *sender) claims(n spool.Number) []claim {
	f := s.frontier(n)
	if s.rivalry.onProbation() {
		f = frontier{}
	}
	claims := s.ownClaims(f)
	for i := range claims {
		for _, other := range s.others[claims[i].table] {
			claims[i].reach = claims[i].and(other.reach)
		}
	}
	return claims
}

// ownClaims leaves out the inputs of other runs.
func (s *sender) ownClaims(f frontier) []claim {
	claims := make([]claim, len(s.tableNames))
	for i, table := range s.tableNames {
		c := claim{table: table, reach: reach{Through: f.at}, idle: true}
		for _, in := range s.inputs {
			if !in.fills(table) {
				continue
			}
			p := f.progress[s.leadOf(in)]
			c.reach, c.idle = c.and(reach{Through: p.through, Lateness: in.lateness, Learned: in.learnsLateness()}), false
			if id := cmp.Or(p.table, s.filled[in]); id != 0 {
				c.Filled = append(c.Filled, id)
			}
		}
		// This machine's rows can be in a central stream, which holds recency back only once it is open.
		unopened := func(central *stream) bool { return !central.opened.Load() && slices.Contains(central.tables(), table) }
		if slices.ContainsFunc(s.centrals, unopened) {
			c.Through = time.Time{}
		}
		claims[i] = c
	}
	return claims
}

// news reports whether some claims are the first for a table, and whether they go further than those before for one that has inputs.
func news(claims, before []claim) (first, further bool) {
	for i, c := range claims {
		var was time.Time
		if i < len(before) {
			was = before[i].Through
		}
		first = first || was.IsZero() && !c.Through.IsZero()
		further = further || !c.idle && c.Through.After(was)
	}
	return first, further
}

// least returns the instant that all claims have reached, or the zero time.
func least(claims []claim) time.Time {
	if len(claims) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(claims, func(a, b claim) int { return a.Through.Compare(b.Through) }).Through
}

// appendRow adds a row of the part _through, for a source that has been read up to an instant, which may be zero.
// guessed is set if it may still have older rows to come.
func (c claim) appendRow(rows []byte, source string, read time.Time, guessed bool) []byte {
	var through schema.Value
	if !read.IsZero() {
		through = schema.TimeValue(read.Add(-c.Lateness))
	}
	basis := "promised"
	if guessed && c.Learned {
		basis = "assumed"
	}
	rows = schema.AppendJSONString(append(rows, `{"source":`...), source)
	rows = schema.AppendJSONString(append(rows, `,"table_name":`...), c.table)
	rows = schema.AppendJSONString(append(rows, `,"basis":`...), basis)
	return append(through.AppendJSON(append(rows, `,"through":`...)), "}\n"...)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// onWallClock returns an instant as the clock now would have shown it, in case that has been set back since.
// It never moves one forward: the monotonic clock stands still while a machine sleeps.
func onWallClock(at time.Time) time.Time {
	if at.IsZero() {
		return at
	}
	return earlier(at.Round(0), time.Now().Round(0).Add(-time.Since(at)))
}
