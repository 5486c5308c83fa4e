package recency

import (
	"fmt"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Period is the instants from First to Last, with both.
type Period struct{ First, Last Instant }

// Always has every instant.
var Always = Period{Never, forever}

func (p Period) meets(other Period) bool { return p.First <= other.Last && other.First <= p.Last }

func (p Period) covers(other Period) bool { return p.First <= other.First && other.Last <= p.Last }

// Rows is those of a table that could matter to an answer. Table is nil for the system tables.
type Rows struct {
	Table *schema.Table
	Period
}

// AllRows returns a table's, of any time.
func AllRows(t *schema.Table) Rows { return Rows{t, Always} }

// Contested reports whether sources that the registry has left out can replace a table's rows, whatever their time.
func (r *Registry) Contested(t *schema.Table) bool {
	return t != nil && r.limit.OnSources() && t.Kind() == schema.Shared
}

// whyUnbounded is for rows whose period has no end.
func (r Rows) whyUnbounded() string {
	switch t := r.Table; {
	case t == nil:
		return "any upload can change what it reads"
	case t.Keyed() && !t.Windowed():
		return fmt.Sprintf("rows of %s can always be replaced", t.Name)
	case t.Time == schema.None:
		return t.Name + " has no time column"
	default:
		return fmt.Sprintf("no upper limit on %s.%s was found", t.Name, t.Columns[t.Time].Name)
	}
}
