package db_test

import (
	"maps"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
)

// This file follows the manual's words on recency, with plain maps.

const (
	never     = recency.Never
	allTables = "*"
)

var sourcedTables = []string{"log", "owned", "shared", "timed"}

type plainSource struct {
	retired bool
	// forAll is set if it has vouched for all tables on no open stream, or is expected for all.
	// own has its other tables.
	forAll bool
	own    map[string]bool
	// open has the open streams, with true for those that still feed all tables.
	open map[string]bool
	// These are by the open stream, or "", and the table, or allTables.
	promised, latest map[[2]string]recency.Instant
	// These are by the table.
	lateness, highest map[string]recency.Instant
}

func (s *plainSource) clone() *plainSource {
	return &plainSource{
		s.retired, s.forAll, maps.Clone(s.own), maps.Clone(s.open),
		maps.Clone(s.promised), maps.Clone(s.latest), maps.Clone(s.lateness), maps.Clone(s.highest),
	}
}

func (w world) source(name string) *plainSource {
	if w.sources[name] == nil {
		w.sources[name] = &plainSource{
			own: map[string]bool{}, open: map[string]bool{}, promised: map[[2]string]recency.Instant{},
			latest:   map[[2]string]recency.Instant{},
			lateness: map[string]recency.Instant{}, highest: map[string]recency.Instant{},
		}
	}
	return w.sources[name]
}

func orNever[K comparable](instants map[K]recency.Instant, key K) recency.Instant {
	if at, ok := instants[key]; ok {
		return at
	}
	return never
}

func raise[K comparable](instants map[K]recency.Instant, key K, to recency.Instant) {
	instants[key] = max(orNever(instants, key), to)
}

func (s *plainSource) isOf(table string) bool {
	return s.own[table] || s.forAll || slices.Contains(slices.Collect(maps.Values(s.open)), true)
}

func (s *plainSource) feeds(stream, table string) bool {
	_, named := s.promised[[2]string{stream, table}]
	return named && table != allTables || s.open[stream]
}

func (s *plainSource) by(stream, table string) recency.Instant {
	key := [2]string{stream, table}
	return max(orNever(s.promised, [2]string{stream, allTables}), orNever(s.promised, key),
		orNever(s.latest, key).Less(s.lateness[table]))
}

// in is the least of the open streams that feed the table, or else what the other uploads have said.
func (s *plainSource) in(table string) recency.Instant {
	var fed []recency.Instant
	for stream := range s.open {
		if s.feeds(stream, table) {
			fed = append(fed, s.by(stream, table))
		}
	}
	if fed == nil {
		return s.by("", table)
	}
	return slices.Min(fed)
}

func (s *plainSource) least() recency.Instant {
	least := recency.Instant(math.MaxInt64)
	for _, table := range sourcedTables {
		if s.isOf(table) {
			least = min(least, s.in(table))
		}
	}
	if least == math.MaxInt64 {
		return s.in(allTables)
	}
	return least
}

func (s *plainSource) noteHighest() {
	for _, table := range append([]string{allTables}, sourcedTables...) {
		if s.isOf(table) {
			raise(s.highest, table, s.in(table))
		}
	}
}

// plainUpload is what an upload has for one source.
type plainUpload struct {
	stream  string
	opens   bool
	through *recency.Instant
	tables  []string
	// times has those of the rows for each table that is written.
	times map[string][]recency.Instant
}

func (s *plainSource) deliver(u plainUpload, now recency.Instant) {
	s.retired = false
	_, isOpen := s.open[u.stream]
	if u.opens && !isOpen {
		s.open[u.stream] = true
	} else if !isOpen {
		u.stream = ""
	}
	for _, table := range slices.Concat(u.tables, slices.Collect(maps.Keys(u.times))) {
		if s.own[table] = true; u.stream != "" {
			s.open[u.stream] = false
			raise(s.promised, [2]string{u.stream, table}, never)
		}
	}
	var promised []string
	if u.through != nil {
		promised = s.promise(u, min(*u.through, now))
	}
	for table, times := range u.times {
		key := [2]string{u.stream, table}
		switch {
		case u.through != nil && (*u.through == never || u.tables == nil) || slices.Contains(promised, table):
		case table == "shared": // which has no time
			raise(s.latest, key, now)
		case len(times) > 0:
			if latest := orNever(s.latest, key); latest != never {
				s.lateness[table] = max(s.lateness[table], latest-slices.Min(times))
			}
			raise(s.latest, key, min(slices.Max(times), now))
		}
	}
	s.noteHighest()
}

func (s *plainSource) promise(u plainUpload, through recency.Instant) (tables []string) {
	switch {
	case u.tables != nil:
		tables = u.tables
	case u.stream == "" || s.open[u.stream]:
		tables, s.forAll = []string{allTables}, s.forAll || u.stream == "" && through != never
	default:
		tables = slices.DeleteFunc(slices.Clone(sourcedTables), func(table string) bool {
			return !s.feeds(u.stream, table)
		})
	}
	for _, table := range tables {
		raise(s.promised, [2]string{u.stream, table}, through)
	}
	return tables
}

// retire closes the streams, and leaves the source the recency that it has in its own tables.
func (s *plainSource) retire() {
	promised, latest := map[[2]string]recency.Instant{}, map[[2]string]recency.Instant{}
	forAll := s.in(allTables)
	for table := range s.own {
		at := s.in(table)
		promised[[2]string{"", table}], forAll = s.promisedIn(table), min(forAll, at)
		if at > s.promisedIn(table) {
			latest[[2]string{"", table}] = at + s.lateness[table]
		}
	}
	promised[[2]string{"", allTables}] = forAll
	s.retired, s.forAll, s.promised, s.latest = true, false, promised, latest
	clear(s.open)
}

// promisedIn is in, without what is assumed.
func (s *plainSource) promisedIn(table string) recency.Instant {
	words := *s
	words.latest = nil
	return words.in(table)
}

func (w world) drop(table string) {
	delete(w.tables, table)
	for _, s := range w.sources {
		for _, instants := range []map[[2]string]recency.Instant{s.promised, s.latest} {
			maps.DeleteFunc(instants, func(key [2]string, _ recency.Instant) bool { return key[1] == table })
		}
		delete(s.own, table)
		delete(s.lateness, table)
		s.highest[table] = orNever(s.highest, allTables)
	}
}

// recencies gives that of each source of a table, or with allTables the least of each source.
func (w world) recencies(table string) map[string]recency.Instant {
	all := map[string]recency.Instant{}
	for name, s := range w.sources {
		switch {
		case s.retired:
		case table == allTables:
			all[name] = s.least()
		case s.isOf(table):
			all[name] = s.in(table)
		}
	}
	return all
}
