package report

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// InEnvironment calls a function with the one in which Plan reads a query.
func (r *Reporter) InEnvironment(ctx context.Context, q Question, use func(sqltree.Environment)) {
	patient, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	e := &evaluator{Reporter: r, ctx: patient}
	defer e.close()
	use(r.environment(q, e))
}
