package query

import (
	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// A query's tree is about a hundred times as large as its text, so only a few long ones are cached, and no huge one.
const (
	shortSQLBytes, shortQueries = 2 << 10, 256
	longSQLBytes, longQueries   = 32 << 10, 16
)

// parsed is a query that is allowed to run. It does not depend on the tables' definitions.
type parsed struct {
	tree *sqltree.Tree
	sql  string
	// views has those that have been put into it.
	views []view
}

// parseCache remembers queries by their text.
type parseCache struct{ short, long cache.LRU[string, parsed] }

func newParseCache() parseCache {
	return parseCache{cache.New[string, parsed](shortQueries), cache.New[string, parsed](longQueries)}
}

func (c parseCache) get(session *engine.Session, sql string) (parsed, error) {
	known := c.short
	if len(sql) > shortSQLBytes {
		known = c.long
	}
	if p, ok := known.Get(sql); ok {
		return p, nil
	}
	p, err := parse(session, sql)
	if err == nil && len(sql) <= longSQLBytes {
		known.Add(sql, p)
	}
	return p, err
}

func parse(session *engine.Session, sql string) (parsed, error) {
	if err := checkNesting(sql); err != nil {
		return parsed{}, err
	}
	serialized, err := session.Parse(sql)
	if err != nil {
		return parsed{}, err
	}
	tree, rewritten, err := sqltree.Parse(serialized, func(table string) bool { return derivedTable(table) == nil })
	if rewritten != nil {
		sql, err = session.Unparse(rewritten)
	}
	if err == nil && tree.FillsGaps {
		if sql, err = tree.WithGapsFilled(session); err == nil {
			return parse(session, sql)
		}
	}
	return parsed{tree: tree, sql: sql}, err
}
