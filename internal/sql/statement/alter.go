package statement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Alter is ALTER TABLE. Apply gives its result.
type Alter struct {
	Table    string
	IfExists bool
	actions  []action
}

// action is one of those that commas separate.
type action func(*Altered) error

// Altered is what ALTER TABLE makes of a table.
type Altered struct {
	*schema.Table
	// Using has, by their numbers, the columns whose values are to be converted:
	// for each an expression over the columns that the table had before the statement.
	Using map[int]string
	// Cascade is set if the views that use a dropped column are to go with it.
	Cascade bool

	old *schema.Table
	now time.Time
}

// Apply returns what the statement makes of old at some time.
func (s Alter) Apply(old *schema.Table, now time.Time) (Altered, error) {
	a := Altered{Table: old.Clone(), Using: map[int]string{}, old: old, now: now}
	for _, act := range s.actions {
		if err := act(&a); err != nil {
			return a, refusal.Errorf(refusal.BadSQL, "%w", err)
		}
	}
	if a.Source != old.Source {
		return a, refusal.Errorf(refusal.Unsupported,
			"a table's source column cannot be changed: create another table and INSERT … SELECT into it")
	}
	if err := a.Validate(); err != nil {
		return a, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return a, nil
}

func (p *parser) alter() Alter {
	p.Expect("TABLE")
	s := Alter{IfExists: p.Accept("IF", "EXISTS")}
	p.Accept("ONLY")
	if s.Table = p.TableName(); p.Accept("RENAME") {
		s.actions = []action{p.rename()}
		return s
	}
	for more := true; more; more = p.Accept(",") {
		s.actions = append(s.actions, p.action())
	}
	return s
}

func (p *parser) action() action {
	switch {
	case p.Accept("SET"):
		d := &definition{}
		p.options(d)
		return func(a *Altered) error { return d.addTo(a.Table) }
	case p.Accept("ADD"):
		return p.add()
	case p.Accept("DROP"):
		return p.dropColumn()
	case p.Accept("ALTER"):
		return p.alterColumn()
	}
	p.Expected("ADD COLUMN, DROP COLUMN, ALTER COLUMN, RENAME or SET (option = 'value')")
	return nil
}

func (p *parser) add() action {
	d, ifNotExists := &definition{clocks: p.clocks}, false
	if !p.constraint(d, "") {
		p.Accept("COLUMN")
		ifNotExists = p.Accept("IF", "NOT", "EXISTS")
		p.column(d)
	}
	if d.key != nil {
		p.Refusef(refusal.Unsupported,
			"a table's key cannot be changed: create another table and INSERT … SELECT into it")
	}
	return func(a *Altered) error {
		if ifNotExists && a.Find(d.columns[0].Name) != schema.None {
			return nil
		}
		if err := d.addTo(a.Table); err != nil {
			return err
		}
		c := &a.Columns[len(a.Columns)-1]
		if d.columns != nil && c.Default != nil {
			c.Initial = new(c.Default.At(a.now))
		}
		return nil
	}
}

func (p *parser) rename() action {
	if p.Accept("TO") {
		name := p.TableName()
		return func(a *Altered) error {
			a.Name, a.FirstName = name, cmp.Or(a.FirstName, a.Name)
			return nil
		}
	}
	p.Accept("COLUMN")
	from := p.Name("a column name")
	p.Expect("TO")
	to := p.Name("a column name")
	return onColumn(from, func(a *Altered, column int) error {
		a.Columns[column].Name = to
		return nil
	})
}

func onColumn(name string, act func(a *Altered, column int) error) action {
	return func(a *Altered) error {
		column, err := findColumn(a.Table, name)
		if err != nil {
			return err
		}
		return act(a, column)
	}
}

func (p *parser) dropColumn() action {
	if p.At("CONSTRAINT") {
		p.Refusef(refusal.Unsupported, "constraints have no names, and only go with their columns")
	}
	p.Accept("COLUMN")
	ifExists, name, cascade := p.Accept("IF", "EXISTS"), p.Name("a column name"), p.cascade()
	return func(a *Altered) error {
		column, err := findColumn(a.Table, name)
		switch {
		case err == nil:
			return a.drop(column, cascade)
		case ifExists:
			return nil
		}
		return err
	}
}

// drop takes the column's own CHECKs and its index with it.
func (a *Altered) drop(column int, cascade bool) error {
	c := a.Columns[column]
	if use := a.useOf(column); use != "" {
		return refusal.Errorf(refusal.DependedOn, "column %q cannot be dropped: %s", c.Name, use)
	}
	isOther := func(r schema.Ref) bool { return r.Column != column }
	for _, check := range a.Checks {
		if !cascade && reads(check, column) && slices.ContainsFunc(check.Refs(), isOther) {
			return refusal.Errorf(refusal.DependedOn,
				"column %q cannot be dropped: CHECK (%s) uses it with others; add CASCADE to drop that too",
				c.Name, a.CheckSQL(check))
		}
	}
	a.Checks = slices.DeleteFunc(a.Checks, func(check schema.Predicate) bool { return reads(check, column) })
	if slices.Contains(a.Text, column) {
		a.Text = nil
	}
	a.Columns[column], a.Cascade = schema.DroppedColumn(column, c.Type), a.Cascade || cascade
	delete(a.Using, column)
	return nil
}

// useOf says why the table cannot do without a column, or returns "".
func (a *Altered) useOf(column int) string {
	const option = "the option %s names it; first take that away, with SET (%[1]s = '')"
	switch {
	case column == a.Source:
		return "it is the table's source column"
	case slices.Contains(a.Key, column):
		return "it is in the table's key"
	case column == a.Time:
		return fmt.Sprintf(option, "time")
	case slices.Contains(a.Tree, column):
		return fmt.Sprintf(option, "tree")
	case slices.Contains(a.Order, column):
		return fmt.Sprintf(option, "order")
	case slices.ContainsFunc(a.RetainWhere, func(r schema.Retention) bool { return reads(r.Where, column) }):
		return "a retain has it in its condition; first take that away, with SET (retain = '' WHERE …)"
	}
	return ""
}

func reads(check schema.Predicate, column int) bool {
	return slices.Contains(check.Refs(), schema.Ref{Column: column})
}

func (p *parser) alterColumn() action {
	p.Accept("COLUMN")
	name := p.Name("a column name")
	switch {
	case p.Accept("SET", "DEFAULT"):
		return onColumn(name, p.defaultText(0).set)
	case p.Accept("DROP", "DEFAULT"):
		return onColumn(name, defaultText{null: true}.set)
	case p.Accept("SET", "NOT", "NULL"):
		return onColumn(name, func(a *Altered, column int) error {
			a.Columns[column].NotNull = true
			return nil
		})
	case p.Accept("DROP", "NOT", "NULL"):
		return onColumn(name, (*Altered).allowNull)
	case p.Accept("TYPE"), p.Accept("SET", "DATA", "TYPE"):
		t, using := p.columnType(name), ""
		if p.Accept("USING") {
			using = p.using()
		}
		return onColumn(name, func(a *Altered, column int) error { return a.convert(column, t, using) })
	}
	p.Expected("TYPE, SET DEFAULT, DROP DEFAULT, SET NOT NULL or DROP NOT NULL")
	return nil
}

func (d defaultText) set(a *Altered, column int) (err error) {
	a.Columns[column].Default, err = d.of(a.Columns[column])
	return err
}

func (a *Altered) allowNull(column int) error {
	if a.Identifies(column) {
		return refusal.Errorf(refusal.DependedOn, "column %q cannot be NULL: %s",
			a.Columns[column].Name, a.useOf(column))
	}
	a.Columns[column].NotNull = false
	return nil
}

// using returns the expression that comes next, which ends with the statement or at a comma in no brackets.
func (p *parser) using() string {
	rest := p.Rest()
	inner := sqltext.NewParser(rest + "\n,")
	expression := inner.Until(",")
	if inner.Failed() || strings.TrimSpace(expression) == "" {
		p.Refusef(refusal.Syntax, "expected an expression after USING")
		return ""
	}
	p.Parser = *sqltext.NewParser(rest[min(len(rest), inner.Token.Start):])
	return expression
}

// convert gives a column another type. Its default and its CHECKs are read anew, as constants of that.
func (a *Altered) convert(column int, t schema.Type, using string) (err error) {
	c := &a.Columns[column]
	switch _, twice := a.Using[column]; {
	case c.Type == t && using == "":
		return nil
	case column == a.Source || column == a.Time:
		return refusal.Errorf(refusal.DependedOn,
			"column %q cannot be converted: the recency of the table's sources rests on it", c.Name)
	case twice || column >= len(a.old.Columns):
		return fmt.Errorf("column %q is added or converted earlier in this statement", c.Name)
	case using == "":
		using = schema.QuoteName(c.Name)
	}
	a.Using[column], c.Type, c.Initial = using, t, nil
	if c.Default, err = textOf(c.Default).of(*c); err != nil {
		return fmt.Errorf("%w; first DROP DEFAULT", err)
	}
	for i, check := range a.Checks {
		if a.Checks[i], err = ParseCheck(a.CheckSQL(check), a.Table); err != nil {
			return refusal.Errorf(refusal.DependedOn, "column %q cannot be a %s with CHECK (%s): %s",
				c.Name, t, a.CheckSQL(check), err.Error())
		}
	}
	for i, r := range a.RetainWhere {
		if a.RetainWhere[i].Where, err = ParseCheck(a.CheckSQL(r.Where), a.Table); err != nil {
			return refusal.Errorf(refusal.DependedOn, "column %q cannot be a %s with a retain WHERE %s: %s",
				c.Name, t, a.CheckSQL(r.Where), err.Error())
		}
	}
	return nil
}
