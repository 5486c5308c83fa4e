package statement

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// definition is what CREATE TABLE, or one action of ALTER TABLE, adds to a
// table. Names are resolved later, when all the columns are known.
type definition struct {
	columns     []schema.Column
	ifNotExists bool
	key         []string
	checks      []string
	clocks      schema.Clocks
	options     []option
}

type option struct{ name, value string }

func (p *parser) create() Statement {
	if p.At("TEMP") || p.At("TEMPORARY") {
		p.Refusef(refusal.Unsupported, "there are no temporary tables: leave out %s, and drop the table later",
			strings.ToUpper(p.Token.Text))
	}
	p.Expect("TABLE")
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

// With returns the statement that makes the table, once its columns are known.
func (s CreateAs) With(columns []schema.Column) (Create, error) {
	create := Create{Table: schema.NewTable(s.Table)}
	if err := (&definition{columns: columns, options: s.options}).addTo(create.Table); err != nil {
		return create, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return create, nil
}

func (p *parser) alter() Alter {
	p.Expect("TABLE")
	s := Alter{IfExists: p.Accept("IF", "EXISTS"), Table: p.TableName()}
	for more := true; more; more = p.Accept(",") {
		d := &definition{clocks: p.clocks}
		switch {
		case p.Accept("SET"):
			p.options(d)
		case p.Accept("ADD"):
			if !p.constraint(d, "") {
				p.Accept("COLUMN")
				d.ifNotExists = p.Accept("IF", "NOT", "EXISTS")
				p.column(d)
			}
		default:
			p.Expected("ADD COLUMN or SET (option = 'value')")
		}
		if d.key != nil {
			p.Refusef(refusal.Unsupported,
				"a table's key cannot be changed: create another table and INSERT … SELECT into it")
		}
		s.changes = append(s.changes, d)
	}
	return s
}

// Apply returns the definition that the statement makes of old.
func (s Alter) Apply(old *schema.Table) (*schema.Table, error) {
	t := old.Clone()
	for _, d := range s.changes {
		if d.ifNotExists && t.Find(d.columns[0].Name) != schema.None {
			continue
		}
		if err := d.addTo(t); err != nil {
			return nil, refusal.Errorf(refusal.BadSQL, "%w", err)
		}
	}
	if t.Source != old.Source {
		return nil, refusal.Errorf(refusal.Unsupported,
			"a table's source column cannot be changed: create another table and INSERT … SELECT into it")
	}
	return t, nil
}

func (p *parser) column(d *definition) {
	c := schema.Column{Name: p.Name("a column name")}
	c.Type = p.columnType(c.Name)
	for {
		switch {
		case p.Accept("NOT", "NULL"):
			c.NotNull = true
		case p.Accept("NULL"), p.constraint(d, c.Name):
		case p.At("DEFAULT"):
			p.Refusef(refusal.Unsupported, "column %q: DEFAULT is not supported; a field that a row lacks is NULL",
				c.Name)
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

func (p *parser) options(d *definition) {
	p.List(func() {
		name := strings.ToLower(p.Name("an option name"))
		p.Expect("=")
		if p.Token.Kind != sqltext.String {
			p.Expected("a value in single quotes")
		}
		if slices.ContainsFunc(d.options, func(o option) bool { return o.name == name }) {
			p.Failf("option %s is given twice", name)
		}
		d.options = append(d.options, option{name, p.Advance().Text})
	})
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

// set applies the option. An empty value takes it away.
func (o option) set(t *schema.Table) (err error) {
	column := func() (int, error) {
		if o.value == "" {
			return schema.None, nil
		}
		return findColumn(t, o.value)
	}
	switch o.name {
	case "source":
		t.Source, err = column()
	case "time":
		t.Time, err = column()
	case "sources":
		t.Sources = o.value
	case "order":
		if t.Order = nil; o.value == "" {
			return nil
		}
		p := newParser("(" + o.value + ")")
		names := p.NameList()
		if err := p.Finish(); err != nil {
			return err
		}
		t.Order, err = findColumns(t, names)
	case "tree":
		var path int
		if path, err = column(); path == schema.None {
			t.Tree = nil
		} else {
			t.Tree = append(schema.Order{path},
				slices.DeleteFunc(slices.Clone(t.Key), func(c int) bool { return c == path })...)
		}
	case "text":
		var text int
		if text, err = column(); text == schema.None {
			t.Text = nil
		} else {
			t.Text = []int{text}
		}
	case "retain":
		if t.Retain = 0; o.value == "" {
			return nil
		}
		t.Retain, err = duration.Parse(o.value)
		if err == nil && t.Retain < time.Second {
			err = errors.New("rows must be kept for at least a second; '' keeps them for ever")
		}
	case "wins":
		t.UploadWins = o.value == "upload"
		if !t.UploadWins && o.value != "time" && o.value != "" {
			err = errors.New("it is 'time' or 'upload'")
		}
	default:
		err = errors.New("the options are source, sources, time, wins, order, tree, text and retain")
	}
	return err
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
