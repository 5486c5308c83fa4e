package statement

import (
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// CreateView is CREATE VIEW View (Columns) AS Query. Columns may be nil.
type CreateView struct {
	View                   string
	OrReplace, IfNotExists bool
	Columns                []string
	Query                  string
}

// DropView is DROP VIEW.
type DropView struct {
	View     string
	IfExists bool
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
	if p.At("MATERIALIZED") {
		p.Refusef(refusal.Unsupported,
			"there are no materialized views; hitherto view add makes a view whose answer is kept up to date")
	}
	p.Expect("VIEW")
	s.IfNotExists, s.View = !s.OrReplace && p.Accept("IF", "NOT", "EXISTS"), p.TableName()
	if p.At("(") {
		s.Columns = p.NameList()
	}
	if p.Expect("AS"); p.Token.Kind == sqltext.End {
		p.Expected("a query")
	}
	s.Query = p.Rest()
	return s
}

func (p *parser) showCreate() ShowCreate {
	if !p.Accept("TABLE") && !p.Accept("VIEW") {
		p.Expected("TABLE or VIEW")
	}
	return ShowCreate{p.TableName()}
}
