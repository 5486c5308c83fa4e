package tail

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

// Rule says which files to follow, and how to cut them. A file that several rules lead to is read once, by the first.
type Rule struct {
	// Pattern is an absolute glob, in which ** stands for any number of directories.
	Pattern string
	// Excluded reports whether a file or directory is to be left out. It may be nil.
	Excluded func(path string) bool
	Dialect  *logs.Dialect
	// Encoding is that of files with no byte order mark.
	Encoding charset.Encoding
	// Hold is how long a file must be still before a record that might go on in further lines is taken as it is.
	Hold time.Duration
	// HalfLines takes a last line without its line end after Hold too.
	// Otherwise that waits for its end, or for rotation.
	HalfLines bool
	// Foreign is set if another Tailer reads the rule's files.
	Foreign bool
	// From is the state to go on from, which may be the zero one.
	From State
}

// State is how far a Tailer has got with the files of one rule.
type State struct {
	// Since is an hour up to which all files were known. It is zero before the first look at them.
	Since time.Time  `json:"since,omitzero"`
	Files []Position `json:"files,omitempty"`
}

// Impossible reports whether s has a position that no Tailer can have given.
func (s State) Impossible() bool {
	return slices.ContainsFunc(s.Files, func(p Position) bool { return min(p.Offset, p.Head.At, p.Last.At) < 0 })
}

// Beyond returns s without the families in which another state has got as far.
func (s State) Beyond(other State) State {
	own, theirs := s.extents(), other.extents()
	s.Files = slices.DeleteFunc(slices.Clone(s.Files), func(p Position) bool {
		a, b := own[p.home()], theirs[p.home()]
		return b != extent{} && cmp.Or(cmp.Compare(a.modified, b.modified), cmp.Compare(a.read, b.read)) <= 0
	})
	return s
}

// extent is the latest change that was seen in a family, and how much of its files was read.
type extent struct{ modified, read int64 }

func (s State) extents() map[name]extent {
	all := map[name]extent{}
	for _, p := range s.Files {
		e := all[p.home()]
		all[p.home()] = extent{max(e.modified, p.Modified), e.read + p.Offset}
	}
	return all
}

// rule is a Rule in use.
type rule struct {
	Rule
	pattern
	// rank is its place among the rules.
	rank  int
	since time.Time
	// shelved are the positions of files that are excluded now, but may not be later.
	shelved []Position
}

func parseRules(given []Rule) (rules []*rule, err error) {
	for rank, r := range given {
		p, err := parsePattern(r.Pattern, r.Excluded)
		if err != nil {
			return nil, err
		}
		rules = append(rules, &rule{Rule: r, pattern: p, rank: rank, since: r.From.Since})
	}
	return rules, nil
}

// resume gives the rules' positions their cursors.
func (t *Tailer) resume() {
	next := successors{rules: t.rules}
	for _, r := range t.rules {
		for _, p := range r.From.Files {
			reader := r
			if r.excluded(string(p.Name)) {
				reader = next.of(&p)
			}
			if reader != nil {
				t.cursors = append(t.cursors, &cursor{Position: p, rule: reader})
			} else if _, err := os.Lstat(string(p.path())); !gone(err) {
				r.shelved = append(r.shelved, p)
			}
		}
	}
	t.dropOvertaken()
}

// dropOvertaken leaves a file that has a position under two rules with the one that is further on.
func (t *Tailer) dropOvertaken() {
	furthest := map[fileinfo.ID]*cursor{}
	for _, c := range t.cursors {
		other := furthest[c.id()]
		if other == nil || c.overtakes(&other.Position) {
			furthest[c.id()] = c
		}
	}
	t.cursors = slices.DeleteFunc(t.cursors, func(c *cursor) bool { return furthest[c.id()].rule != c.rule })
}

// Take moves into the rules' states those files of another state that they lead to, for globs that replace another.
// It returns the rest.
func Take(rules []Rule, other State) (rest State) {
	parsed, err := parseRules(rules)
	if err != nil {
		return other
	}
	next := successors{rules: parsed}
	rest.Since = other.Since
	for _, p := range other.Files {
		r := next.of(&p)
		if r == nil {
			rest.Files = append(rest.Files, p)
			continue
		}
		from := &rules[r.rank].From
		from.Since, from.Files = cmp.Or(from.Since, other.Since), append(slices.Clip(from.Files), p)
	}
	return rest
}

// successors finds the rule that goes on with a file which the rule that read it has let go.
type successors struct {
	rules []*rule
	// listing is made when it is first needed. byHome has one file of each of its families.
	listing *listing
	byHome  map[name]*file
}

// of returns nil if no rule leads to the file, by its name or through a link.
// Otherwise it gives p the name that the rule knows.
func (s *successors) of(p *Position) *rule {
	for _, r := range s.rules {
		if !r.Foreign && r.matches(string(p.Name)) && !r.excluded(string(p.Name)) {
			return r
		}
	}
	if s.listing == nil {
		s.listing, s.byHome = list(s.rules, nil), map[name]*file{}
		for _, f := range s.listing.files {
			s.byHome[f.home] = f
		}
	}
	f := s.byHome[p.home()]
	linked := s.listing.byID[p.id()]
	if f == nil && linked != nil && linked.contains(p) {
		f = linked
	}
	if f == nil {
		return nil
	}
	home, path := p.home(), p.path()
	p.Name = f.name
	p.setPaths(home, path)
	return f.rule
}

// contains reports whether the file has the content that a position was taken in.
func (f *file) contains(p *Position) bool {
	content, err := open(f)
	if err != nil {
		return false
	}
	defer content.close()
	_, both, _ := p.in(content) // what cannot be read differs
	return both == same
}
