package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// reading writes the SQL with which one session reads a scan: all of it, or what a search matches.
//
// In a keyed table the updates are few and the authority is large. So versions are
// resolved among the updates alone, and the authority only loses the keys that they
// have. Ranking all rows together is simpler, and several times slower. The user's
// filters stay above both, where the engine leaves all but those on the key.
type reading struct {
	*scan
	session *engine.Session
	search  *search
}

func (r reading) sql(withSeq bool) string {
	t := r.table
	var names, parts []string
	for _, c := range t.Columns {
		names = append(names, schema.QuoteName(c.Name))
	}
	if withSeq {
		names = append(names, schema.SeqName)
	}
	add := func(rows, rest string) {
		if rows != "" {
			parts = append(parts, "SELECT "+strings.Join(names, ", ")+" FROM ("+rows+")"+rest)
		}
	}
	var spared, unchanged string
	if len(r.expiries) > 0 {
		spared = " WHERE " + r.expiries.SpareSQL(t)
	}
	if len(r.base) > 0 &&
		(r.hasUnsorted() || len(r.updateRuns) > 0 && r.markedThrough < r.updateRuns[len(r.updateRuns)-1].Through) {
		unchanged = fmt.Sprintf(" ANTI JOIN (SELECT %s FROM (%s) WHERE %s > %d) USING (%[1]s)",
			t.QuotedNames(t.Key), r.whole().readUpdates(), schema.SeqName, r.markedThrough)
	}
	add(r.read(r.thinned), spared)
	add(r.read(r.intact), "")
	add(r.read(r.base), unchanged)
	if t.Keyed() {
		add(r.newest(), " WHERE NOT "+schema.DeletedName)
	} else {
		add(r.readUpdates(), spared)
	}
	if len(parts) == 0 {
		add("SELECT "+r.columns(0)+", NULL::BIGINT AS "+schema.SeqName, " LIMIT 0")
	}
	return strings.Join(parts, " UNION ALL ")
}

// whole is r without its search.
func (r reading) whole() reading { return reading{r.scan, r.session, nil} }

// newest keeps the last version of each key among the updates.
// Ranking by one number lets the engine aggregate instead of sort.
func (r reading) newest() string {
	updates, key, rank := r.readUpdates(), r.table.QuotedNames(r.table.Key), schema.SeqName
	switch {
	case updates == "", len(r.updateRuns) == 1 && !r.hasUnsorted(),
		r.distinct && len(r.updateRuns)+len(r.uncommitted) == 0:
		return updates
	case r.hasUnsorted():
		// Only in an unsorted file can one upload have a key twice, and there the later row wins.
		rank = fmt.Sprintf("%s::HUGEINT * %d + %s", schema.SeqName, 1<<40, engine.RowNumber)
	}
	last := fmt.Sprintf(" QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s DESC) = 1", key, rank)
	if r.search == nil {
		return "FROM (" + updates + ")" + last
	}
	// A version that does not match replaces one that does.
	version := key + ", " + schema.SeqName + ", " + engine.RowNumber
	return fmt.Sprintf("FROM (%s) SEMI JOIN (SELECT %s FROM (%s)%s) USING (%[2]s)",
		updates, version, r.whole().readUpdates(), last)
}

func (r reading) readUpdates() string {
	var unsorted string
	if len(r.unsorted) > 0 {
		unsorted = fmt.Sprintf("FROM (%s) WHERE %s <= %d", r.read(r.unsorted), schema.SeqName, r.through)
	} else if r.logged != nil {
		unsorted = r.readLogged()
	}
	parts := []string{r.read(r.updates), unsorted, r.read(r.uncommitted)}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " UNION ALL ")
}

// read returns a query for the rows of files that are not marked, and match. It is "" if there are surely none.
func (r reading) read(files []storage.LocalFile) string {
	var parts []string
	for _, files := range r.group(files) {
		part := fmt.Sprintf("SELECT %s, %s, %s, %s FROM %s",
			r.columns(files[0].Columns), schema.SeqName, schema.DeletedName, engine.RowNumber, readFiles(files))
		mask, masked := make(engine.Mask, len(files)), false
		for i, f := range files {
			if mask[i] = r.superseded[f.Name]; r.search.indexed(f) {
				mask[i] = slices.Clone(r.search.matching[f.Name]).Without(mask[i])
				mask[i].Invert()
			}
			masked = masked || mask[i] != nil
		}
		if masked {
			part += " WHERE " + r.session.Unmasked(mask)
		}
		if r.search != nil && !r.search.indexed(files[0]) {
			part = "FROM (" + part + ") WHERE " + r.search.condition
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " UNION ALL ")
}

// group puts files together that are read alike: older ones may lack the index, or the columns that were added since.
// It leaves out those in which nothing matches.
func (r reading) group(files []storage.LocalFile) (groups [][]storage.LocalFile) {
	for _, f := range files {
		if r.search.indexed(f) && r.search.matching[f.Name].Len() == 0 {
			continue
		}
		i := slices.IndexFunc(groups, func(g []storage.LocalFile) bool {
			return g[0].Columns == f.Columns && r.search.indexed(g[0]) == r.search.indexed(f)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func readFiles(files []storage.LocalFile) string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return engine.ReadFiles(paths)
}

// columns lists the table's columns, with NULL for all after the first few.
func (r reading) columns(present int) string {
	items := make([]string, len(r.table.Columns))
	for i, c := range r.table.Columns {
		if items[i] = schema.QuoteName(c.Name); i >= present {
			items[i] = "NULL::" + c.Type.String() + " AS " + items[i]
		}
	}
	return strings.Join(items, ", ")
}
