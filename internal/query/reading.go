package query

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// scan is a stored table of a query.
type scan struct {
	*storage.Scan
	table *schema.Table
	// search, if it is set, narrows it.
	search *search
	// mark is "" unless the query is being explained.
	mark string
	// only has a condition on the numbers of the rows of some files, by their names.
	only map[string]string
}

// noRows is for a query that is only planned.
func noRows(t *schema.Table) scan { return scan{Scan: &storage.Scan{}, table: t} }

// reading writes the SQL with which one session reads a scan.
// The store has said which rows count, so the user's filters go straight down to the files.
type reading struct {
	scan
	session *engine.Session
	withSeq bool
	// paths has those that the view has hidden columns for.
	paths []sqltree.HiddenPath
}

func (r reading) sql() string {
	var parts []string
	for _, files := range r.groups() {
		parts = append(parts, r.readFiles(files))
	}
	if r.Rows != nil {
		items := r.names()
		for i, c := range r.table.VisibleColumns() {
			if c.Type == schema.JSON { // which comes as text
				items[i] += "::JSON AS " + items[i]
			}
		}
		items = append(items, r.pathItems(tablefile.Traits{}, len(r.table.Columns))...)
		from := marking(r.session.ReadRows(r.Rows), r.mark, r.Rows.Columns)
		parts = append(parts, selecting(items, from, r.unindexed()))
	}
	if len(parts) == 0 {
		return selecting(r.columns(tablefile.File{}), "(SELECT NULL::BIGINT AS "+schema.SeqName+")", []string{"false"})
	}
	return strings.Join(parts, " UNION ALL ")
}

func selecting(items []string, from string, conditions []string) string {
	sql := "SELECT " + strings.Join(items, ", ") + " FROM " + from
	if len(conditions) > 0 {
		sql += " WHERE " + strings.Join(conditions, " AND ")
	}
	return sql
}

// form is what files must have in common to be read together.
type form struct {
	// Older ones may lack the index, or the columns that were added since.
	columns         int
	names           string
	indexed         bool
	masked, thinned bool
	alone           string
	// paths is the SQL of the hidden columns.
	paths string
}

func (r reading) formOf(f storage.ScanFile) form {
	indexed := r.search.indexed(f)
	own := form{columns: f.Columns, names: f.Traits.Names, indexed: indexed, thinned: f.Thinned}
	own.masked = indexed || f.Dead != nil
	own.paths = strings.Join(r.pathItems(f.Traits, f.Columns), ", ")
	hidesNumber := r.table.Find(engine.FileNumber) != schema.None
	if r.only[f.Name] != "" || own.masked && hidesNumber {
		own.alone = f.Name
	}
	return own
}

// groups leaves out the files in which nothing matches.
func (r reading) groups() (groups [][]storage.ScanFile) {
	places := map[form]int{}
	for _, f := range r.Files {
		if r.search.indexed(f) && r.search.matching[f.Name].Len() == 0 {
			continue
		}
		place, ok := places[r.formOf(f)]
		if !ok {
			place, places[r.formOf(f)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], f)
	}
	return groups
}

// readFiles takes one of the groups.
func (r reading) readFiles(files []storage.ScanFile) string {
	form := r.formOf(files[0])
	paths, mask := make([]string, len(files)), make(engine.Mask, len(files))
	for i, f := range files {
		if paths[i], mask[i] = f.Path, f.Dead; form.indexed {
			mask[i] = slices.Clone(r.search.matching[f.Name]).Without(f.Dead)
			mask[i].Invert()
		}
	}
	var conditions []string
	if form.masked {
		conditions = append(conditions, r.session.Unmasked(mask))
	}
	if only := r.only[form.alone]; only != "" {
		conditions = append(conditions, only)
	}
	if form.thinned {
		conditions = append(conditions, r.Expiries.SpareSQL(r.table, form.columns))
	}
	if !form.indexed {
		conditions = append(conditions, r.unindexed()...)
	}
	from := engine.ReadFiles(paths) + r.alias(files[0].File)
	if r.mark != "" {
		hidden := []string{engine.RowNumber}
		if r.table.Find(engine.FileNumber) == schema.None {
			hidden = append(hidden, engine.FileNumber)
		}
		from = marking(engine.ReadFiles(paths), r.mark, r.table.Columns[:files[0].Columns], hidden...)
	}
	return selecting(r.columns(files[0].File), from, conditions)
}

// alias gives a file's columns the names that they have now, if those may be others.
func (r reading) alias(f tablefile.File) string {
	if f.HasNamesOf(r.table) {
		return ""
	}
	names := make([]string, f.Columns)
	for i := range names {
		names[i] = schema.QuoteName(r.table.Columns[i].Name)
	}
	return " AS file(" + strings.Join(names, ", ") + ")"
}

// unindexed returns the search's condition, if there is one.
func (r reading) unindexed() []string {
	if r.search == nil {
		return nil
	}
	return []string{r.search.condition}
}

// names lists the view's columns.
func (r reading) names() (names []string) {
	for _, c := range r.table.Visible() {
		names = append(names, schema.QuoteName(c.Name))
	}
	if r.withSeq {
		names = append(names, schema.SeqName)
	}
	return names
}

// columns is names, with a constant for each that a file lacks, and then the hidden ones.
func (r reading) columns(f tablefile.File) []string {
	items, place := r.names(), 0
	for i, c := range r.table.Visible() {
		if i >= f.Columns {
			items[place] = c.UnstoredSQL() + " AS " + items[place]
		}
		place++
	}
	return append(items, r.pathItems(f.Traits, f.Columns)...)
}
