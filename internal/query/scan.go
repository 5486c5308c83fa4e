package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// scan sorts the files of one table in a snapshot by what must be done to read them,
// and writes the SQL that does it.
//
// In a keyed table the updates are few and the authority is large. So versions are
// resolved among the updates alone, and the authority only loses the keys that they
// have. Ranking all rows together is simpler, and several times slower. The user's
// filters stay above both, where the engine leaves all but those on the key.
type scan struct {
	table *schema.Table
	// Every row of the settled files is in the snapshot.
	settled []store.LocalFile
	// base holds authority files, some of whose rows may be superseded.
	base []store.LocalFile
	// updates holds the files of updateRuns runs.
	updates    []store.LocalFile
	updateRuns int
	// unsorted files count only up to the upload through.
	unsorted []store.LocalFile
	through  schema.Seq
}

func (s *scan) addRun(run catalog.Run, files []store.LocalFile) {
	switch {
	case !s.table.Keyed():
		s.settled = append(s.settled, files...)
	case run.Stage == catalog.Authority:
		s.base = files
	default:
		s.updates = append(s.updates, files...)
		s.updateRuns++
	}
}

// settleUntouched spares the authority files whose key ranges no update file reaches.
func (s *scan) settleUntouched(runs []catalog.Run) {
	if slices.ContainsFunc(runs, func(r catalog.Run) bool { return !slices.Equal(r.Order, runs[0].Order) }) {
		return
	}
	s.base = slices.DeleteFunc(s.base, func(f store.LocalFile) bool {
		overlaps := func(u store.LocalFile) bool { return u.Min.Compare(f.Max) <= 0 && f.Min.Compare(u.Max) <= 0 }
		if slices.ContainsFunc(s.updates, overlaps) {
			return false
		}
		s.settled = append(s.settled, f)
		return true
	})
}

func (s *scan) sql(withSeq bool) string {
	t := s.table
	var names []string
	for _, c := range t.Columns {
		names = append(names, schema.QuoteName(c.Name))
	}
	if withSeq {
		names = append(names, schema.SeqName)
	}
	selectFrom := func(rows string) string { return "SELECT " + strings.Join(names, ", ") + " FROM (" + rows + ")" }

	var parts []string
	if len(s.settled) > 0 {
		parts = append(parts, selectFrom(s.read(s.settled)))
	}
	updates, key := s.readUpdates(), t.QuotedNames(t.Key)
	if len(s.base) > 0 {
		parts = append(parts, selectFrom(s.read(s.base))+" ANTI JOIN (SELECT "+key+" FROM ("+updates+")) USING ("+key+")")
	}
	switch {
	case updates == "":
	case !t.Keyed():
		parts = append(parts, selectFrom(updates))
	default:
		if s.updateRuns > 1 || len(s.unsorted) > 0 {
			// Only in an unsorted file can one upload have a key twice, and there the later row wins.
			updates = fmt.Sprintf("FROM (%s) QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s DESC, %s DESC) = 1",
				updates, key, schema.SeqName, engine.RowNumber)
		}
		parts = append(parts, selectFrom(updates)+" WHERE NOT "+schema.DeletedName)
	}
	if len(parts) == 0 {
		return selectFrom("SELECT "+s.columns(0)+", NULL::BIGINT AS "+schema.SeqName) + " LIMIT 0"
	}
	return strings.Join(parts, " UNION ALL ")
}

func (s *scan) readUpdates() string {
	var parts []string
	if len(s.updates) > 0 {
		parts = append(parts, s.read(s.updates))
	}
	if len(s.unsorted) > 0 {
		parts = append(parts, fmt.Sprintf("FROM (%s) WHERE %s <= %d", s.read(s.unsorted), schema.SeqName, s.through))
	}
	return strings.Join(parts, " UNION ALL ")
}

// read returns a query for all that the files hold. Older files lack the columns that were added since.
func (s *scan) read(files []store.LocalFile) string {
	byWidth := map[int][]string{}
	for _, f := range files {
		byWidth[f.Columns] = append(byWidth[f.Columns], f.Path)
	}
	var parts []string
	for _, width := range slices.Sorted(maps.Keys(byWidth)) {
		parts = append(parts, fmt.Sprintf("SELECT %s, %s, %s, %s FROM %s",
			s.columns(width), schema.SeqName, schema.DeletedName, engine.RowNumber, engine.ReadFiles(byWidth[width])))
	}
	return strings.Join(parts, " UNION ALL ")
}

// columns lists the table's columns, with NULL for all after the first few.
func (s *scan) columns(present int) string {
	items := make([]string, len(s.table.Columns))
	for i, c := range s.table.Columns {
		if items[i] = schema.QuoteName(c.Name); i >= present {
			items[i] = "NULL::" + c.Type.String() + " AS " + items[i]
		}
	}
	return strings.Join(items, ", ")
}
