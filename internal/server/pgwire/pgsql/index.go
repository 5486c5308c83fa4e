package pgsql

import (
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// CreateIndex is of one that is not unique. Columns leaves out its expressions.
type CreateIndex struct {
	Table   string
	Columns []string
}

// DropIndex has the first of its names.
type DropIndex struct {
	Name     string
	IfExists bool
}

func (p *parser) createIndex() (c CreateIndex) {
	p.Accept("CONCURRENTLY")
	if p.Accept("IF", "NOT", "EXISTS") || !p.At("ON") {
		p.identifier()
	}
	p.Expect("ON")
	p.Accept("ONLY")
	c.Table = p.TableName()
	space, table, qualified := strings.Cut(c.Table, ".")
	if qualified && schema.FoldCase(space) == "public" {
		c.Table = table
	}
	if p.Accept("USING") {
		p.identifier()
	}
	element := func() {
		if p.Token.IsName() {
			name := p.Advance().Text
			if !p.At("(") && !p.At(".") {
				c.Columns = append(c.Columns, name)
			}
		}
		p.Expression()
	}
	if p.List(element); p.Accept("INCLUDE") {
		p.List(element)
	}
	if p.At("NULLS") || p.At("WITH") || p.At("TABLESPACE") || p.At("WHERE") {
		p.Rest()
	}
	return c
}

func (p *parser) dropIndex() DropIndex {
	p.Accept("CONCURRENTLY")
	c := DropIndex{IfExists: p.Accept("IF", "EXISTS"), Name: p.TableName()}
	for p.Accept(",") {
		p.TableName()
	}
	_ = p.Accept("CASCADE") || p.Accept("RESTRICT")
	return c
}
