package query

import (
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// The engine's parser cannot be interrupted, so what would keep it busy past any timeout is refused before it.
const (
	maxNesting = 1000
	maxLinks   = 2000
)

// checkNesting counts brackets, and the words that chain queries, each of which makes the syntax tree one deeper.
func checkNesting(sql string) error {
	if len(sql) <= maxNesting {
		return nil
	}
	var depth, links int
	for p := sqltext.NewParser(sql); p.Token.Kind != sqltext.End && !p.Failed(); {
		switch t := p.Advance(); {
		case t.Is("("), t.Is("["), t.Is("{"):
			if depth++; depth > maxNesting {
				return refusal.Errorf(refusal.BadSQL, "the statement is nested more than %d deep", maxNesting)
			}
		case t.Is(")"), t.Is("]"), t.Is("}"):
			depth--
		case t.Is("JOIN"), t.Is("UNION"), t.Is("INTERSECT"), t.Is("EXCEPT"):
			if links++; links > maxLinks {
				return refusal.Errorf(refusal.BadSQL,
					"a statement has at most %d of JOIN, UNION, INTERSECT and EXCEPT; VALUES takes a longer list",
					maxLinks)
			}
		}
	}
	return nil
}
