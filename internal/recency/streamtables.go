package recency

import (
	"slices"
	"strings"
	"unique"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// tableSet has folded names, with a tab between them. Most streams have the same few, which so are kept once.
// It is zero for a stream of format 1, of which they are not known.
type tableSet struct{ unique.Handle[string] }

func (s tableSet) known() bool { return s != tableSet{} }

func (s tableSet) names() []string {
	if !s.known() || s.Value() == "" {
		return nil
	}
	return strings.Split(s.Value(), inTable)
}

func (s tableSet) with(tables []string) tableSet {
	names := s.names()
	for _, table := range tables {
		names = append(names, schema.FoldCase(table))
	}
	slices.Sort(names)
	return tableSet{unique.Make(strings.Join(slices.Compact(names), inTable))}
}

func (s tableSet) within(limit schema.Limit) bool { return hasAll(limit, s.names()) }

func hasAll(limit schema.Limit, tables []string) bool {
	return !slices.ContainsFunc(tables, func(table string) bool { return !limit.HasTable(table) })
}

// StreamTables returns the folded names of the tables that an open stream of a source has written or named.
func (r *Registry) StreamTables(name, stream string) (tables []string) {
	var s source
	r.unpack(&s, r.names.find(name))
	for _, t := range s.tables {
		if t.course(openName(stream)) != nil {
			tables = append(tables, r.tableName(t.id))
		}
	}
	return tables
}

// StreamWithin reports whether a stream of a source is surely for no table outside a limit. So is one that is new.
func (r *Registry) StreamWithin(name, key string, limit schema.Limit) bool {
	wanted := openName(key)
	open := find(r.openStreams(r.names.find(name)), func(o *stream) bool { return o.name == wanted })
	last := r.Position(name, key)
	if open == nil {
		return last.Batch == 0 || last.tables.known() && last.tables.within(limit)
	}
	return open.narrowed && hasAll(limit, r.StreamTables(name, key)) && last.tables.within(limit)
}
