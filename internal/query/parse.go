package query

import (
	"sync"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// cachedSQLBytes bounds the text of the cached queries. Their trees are about a hundred times as large.
const cachedSQLBytes = 256 << 10

// parsed is a query that is allowed to run. It does not depend on the tables' definitions.
type parsed struct {
	tree *sqltree.Tree
	sql  string
	// views has those that have been put into it.
	views []view
}

// parseCache remembers queries by their text, and forgets all of them when it is full.
type parseCache struct {
	mu     sync.Mutex
	bySQL  map[string]parsed
	filled int
}

func (c *parseCache) get(session *engine.Session, sql string) (parsed, error) {
	c.mu.Lock()
	p, ok := c.bySQL[sql]
	c.mu.Unlock()
	if ok {
		return p, nil
	}
	p, err := parse(session, sql)
	if err != nil || len(sql) > cachedSQLBytes/8 {
		return p, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.filled += len(sql); c.bySQL == nil || c.filled > cachedSQLBytes {
		c.bySQL, c.filled = map[string]parsed{}, len(sql)
	}
	c.bySQL[sql] = p
	return p, nil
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
	return parsed{tree: tree, sql: sql}, err
}
