package statement

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

type option struct {
	name, value string
	// where is the condition of a retain that is for some rows only. Its times are by the clocks.
	where  string
	clocks schema.Clocks
	// stored is as in the parser.
	stored bool
}

func (p *parser) options(d *definition) {
	p.List(func() {
		name := strings.ToLower(p.Name("an option name"))
		p.Expect("=")
		if p.Token.Kind != sqltext.String {
			p.Expected("a value in single quotes")
		}
		o := option{name: name, value: p.Advance().Text, clocks: p.clocks, stored: p.stored}
		if name == "retain" && p.Accept("WHERE") {
			o.where = p.clause("a condition", ",", ")")
		}
		same := func(other option) bool { return other.name == name && other.where == o.where }
		if slices.ContainsFunc(d.options, same) {
			p.Failf("option %s is given twice", name)
		}
		d.options = append(d.options, o)
	})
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
		err = o.setRetention(t)
	case "outlives":
		t.Outlives = o.value
	case "history":
		if t.History = nil; o.value != "" {
			t.History = new(time.Duration)
			*t.History, err = duration.Parse(o.value)
		}
	case "wins":
		t.UploadWins = o.value == "upload"
		if !t.UploadWins && o.value != "time" && o.value != "" {
			err = errors.New("it is 'time' or 'upload'")
		}
	default:
		err = o.setPast(t)
	}
	return err
}

// setRetention leaves the table's others alone, since without one of them rows might go that it had kept.
func (o option) setRetention(t *schema.Table) (err error) {
	var keep time.Duration
	if o.value != "" {
		if keep, err = duration.Parse(o.value); err != nil {
			return err
		} else if keep < time.Second {
			return errors.New("rows must be kept for at least a second; '' keeps them for ever")
		}
	}
	if o.where == "" {
		t.Retain = keep
		return nil
	}
	where, err := parseCheck(o.where, t, o.clocks)
	if err != nil {
		return err
	}
	same := func(r schema.Retention) bool { return t.CheckSQL(r.Where) == t.CheckSQL(where) }
	switch i := slices.IndexFunc(t.RetainWhere, same); {
	case i < 0 && keep == 0:
		return errors.New("'' takes a condition away, and the table does not have this one")
	case i < 0:
		t.RetainWhere = append(t.RetainWhere, schema.Retention{Where: where, For: keep})
	case keep == 0:
		t.RetainWhere = slices.Delete(t.RetainWhere, i, i+1)
	default:
		t.RetainWhere[i].For = keep
	}
	return nil
}

// setPast is set for the options that only a stored definition has.
func (o option) setPast(t *schema.Table) error {
	switch {
	case o.stored && o.name == "origin":
		origin, err := strconv.ParseInt(o.value, 10, 64)
		t.Origin = schema.TableID(origin)
		return err
	case o.stored && o.name == "first_name":
		t.FirstName = o.value
	case o.stored && o.name == "tag":
		t.Tag = o.value
	default:
		return errors.New("the options are source, sources, time, wins, order, tree, text, retain and history")
	}
	return nil
}
