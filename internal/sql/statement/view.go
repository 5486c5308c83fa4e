package statement

import (
	"regexp"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// CreateView is CREATE VIEW View (Columns) AS Query. Columns may be nil.
type CreateView struct {
	View                   string
	OrReplace, IfNotExists bool
	Columns                []string
	Query                  string
	Materialized           bool
	// Retain is nil unless a materialized view has that option. 0 is for ever.
	Retain *time.Duration
}

// DropView is DROP VIEW.
type DropView struct {
	View                   string
	IfExists, Materialized bool
	// Cascade drops the views that read it too.
	Cascade bool
}

// ShowCreate is SHOW CREATE TABLE, or SHOW CREATE VIEW. Either takes the name of the other too.
type ShowCreate struct{ Name string }

func (CreateView) statement() {}
func (DropView) statement()   {}
func (ShowCreate) statement() {}

func (p *parser) createView() CreateView {
	s := CreateView{OrReplace: p.Accept("OR", "REPLACE")}
	s.Materialized = p.Accept("MATERIALIZED")
	if s.Materialized && s.OrReplace {
		p.Refusef(refusal.Unsupported, "a materialized view cannot be replaced; drop it, and create it again")
	}
	p.Expect("VIEW")
	s.IfNotExists, s.View = !s.OrReplace && p.Accept("IF", "NOT", "EXISTS"), p.TableName()
	if p.At("(") {
		s.Columns = p.NameList()
	}
	if s.Materialized && p.Accept("WITH") {
		s.Retain = p.retain()
	}
	if p.Expect("AS"); p.Token.Kind == sqltext.End {
		p.Expected("a query")
	}
	if s.Query = p.Rest(); s.Materialized {
		s.Query = WithoutDataClause(s.Query)
	}
	return s
}

// dataClause is how PostgreSQL is told whether to fill a materialized view. Ours is never without its data.
var dataClause = regexp.MustCompile(`(?i)\sWITH\s+(NO\s+)?DATA[\s;]*$`)

// WithoutDataClause returns a CREATE MATERIALIZED VIEW, or its end, without that.
func WithoutDataClause(sql string) string { return dataClause.ReplaceAllString(sql, "") }

func (p *parser) retain() *time.Duration {
	var d definition
	var t schema.Table
	p.options(&d)
	for _, o := range d.options {
		if o.name != "retain" || o.where != "" {
			p.Failf("the only option of a materialized view is retain, with no condition")
		} else if err := o.setRetention(&t); err != nil {
			p.Failf("option retain: %w", err)
		}
	}
	return &t.Retain
}

func (p *parser) showCreate() ShowCreate {
	if !p.Accept("TABLE") && !p.Accept("VIEW") && !p.Accept("MATERIALIZED", "VIEW") {
		p.Expected("TABLE or VIEW")
	}
	return ShowCreate{p.TableName()}
}
