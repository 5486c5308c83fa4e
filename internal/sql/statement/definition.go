package statement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// definition is what CREATE TABLE, or one action of ALTER TABLE, adds to a
// table. Names are resolved later, when all the columns are known.
type definition struct {
	columns []schema.Column
	key     []string
	checks  []string
	clocks  schema.Clocks
	options []option
}

func (p *parser) create() Statement {
	if p.At("TEMP") || p.At("TEMPORARY") {
		p.Refusef(refusal.Unsupported, "there are no temporary tables: leave out %s, and drop the table later",
			strings.ToUpper(p.Token.Text))
	}
	if p.At("OR") || p.At("VIEW") || p.At("MATERIALIZED") {
		return p.createView()
	}
	if !p.Accept("TABLE") {
		p.Expected("TABLE or VIEW")
	}
	s := Create{IfNotExists: p.Accept("IF", "NOT", "EXISTS"), Table: schema.NewTable(p.TableName())}
	d := definition{clocks: p.clocks}
	if !p.At("AS") && !p.At("WITH") {
		p.List(func() {
			if !p.constraint(&d, "") {
				p.column(&d)
			}
		})
	}
	if p.Accept("WITH") {
		p.options(&d)
	}
	if d.columns == nil && d.key == nil && d.checks == nil {
		p.Expect("AS")
		return CreateAs{Table: s.Table.Name, IfNotExists: s.IfNotExists, Query: p.Rest(), options: d.options}
	}
	if !p.Failed() {
		if err := d.addTo(s.Table); err != nil {
			p.Failf("%w", err)
		}
	}
	return s
}

func (p *parser) drop() Statement {
	materialized := p.Accept("MATERIALIZED", "VIEW")
	if materialized || p.Accept("VIEW") {
		return DropView{
			Materialized: materialized, IfExists: p.Accept("IF", "EXISTS"), View: p.TableName(), Cascade: p.cascade(),
		}
	}
	if !p.Accept("TABLE") {
		p.Expected("TABLE or VIEW")
	}
	return Drop{IfExists: p.Accept("IF", "EXISTS"), Table: p.TableName(), Cascade: p.cascade()}
}

func (p *parser) cascade() bool { return !p.Accept("RESTRICT") && p.Accept("CASCADE") }

// With returns the statement that makes the table, once its columns are known.
func (s CreateAs) With(columns []schema.Column) (Create, error) {
	create := Create{Table: schema.NewTable(s.Table)}
	if err := (&definition{columns: columns, options: s.options}).addTo(create.Table); err != nil {
		return create, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return create, nil
}

func (p *parser) column(d *definition) {
	c := schema.Column{Name: p.Name("a column name")}
	c.Type = p.columnType(c.Name)
	for {
		switch {
		case p.Accept("NOT", "NULL"):
			c.NotNull = true
		case p.Accept("NULL"), p.constraint(d, c.Name):
		case p.Accept("DEFAULT"):
			c.Default = p.columnDefault(c)
		case p.stored && p.Accept("INITIALLY"):
			c.Initial = new(p.value(c))
		case p.stored && p.Accept("DROPPED"):
			c = schema.DroppedColumn(len(d.columns), c.Type)
		default:
			d.columns = append(d.columns, c)
			return
		}
	}
}

// constraint reads a constraint if one comes next: on the column, or on the table if column is "".
func (p *parser) constraint(d *definition, column string) bool {
	if p.Accept("CONSTRAINT") {
		p.Name("a constraint name")
	}
	switch {
	case p.Accept("PRIMARY", "KEY"):
		if d.key != nil {
			p.Failf("a table has only one PRIMARY KEY; list its columns as PRIMARY KEY (a, b)")
		}
		if d.key = []string{column}; column == "" {
			d.key = p.NameList()
		}
	case p.Accept("CHECK"):
		d.checks = append(d.checks, p.Parenthesized())
	case p.At("UNIQUE"), p.At("FOREIGN"), p.At("REFERENCES"):
		p.Refusef(refusal.Unsupported, "%s is not supported; the constraints are NOT NULL, PRIMARY KEY and CHECK",
			strings.ToUpper(p.Token.Text))
	default:
		return false
	}
	return true
}

func (d *definition) addTo(t *schema.Table) (err error) {
	t.Columns = append(t.Columns, d.columns...)
	if len(t.Columns) > schema.MaxColumns {
		return t.Validate()
	}
	if d.key != nil {
		if t.Key, err = findColumns(t, d.key); err != nil {
			return fmt.Errorf("PRIMARY KEY: %w", err)
		}
	}
	for _, sql := range d.checks {
		check, err := parseCheck(sql, t, d.clocks)
		if err != nil {
			return fmt.Errorf("CHECK: %w", err)
		}
		t.Checks = append(t.Checks, check)
	}
	for _, o := range d.options {
		if err := o.set(t); err != nil {
			return fmt.Errorf("option %s: %w", o.name, err)
		}
	}
	return t.Validate()
}

func findColumn(t *schema.Table, name string) (int, error) {
	column := t.Find(name)
	if column == schema.None {
		return column, refusal.Errorf(refusal.NoColumn, "there is no column %s", refusal.Excerpt(name))
	}
	return column, nil
}

func findColumns(t *schema.Table, names []string) ([]int, error) {
	var columns []int
	for _, name := range names {
		column, err := findColumn(t, name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(columns, column) {
			return nil, fmt.Errorf("column %q is listed twice", name)
		}
		columns = append(columns, column)
	}
	return columns, nil
}
