package db

import (
	"io"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// throughPart is the shape of the part _through, by which one upload vouches for many sources,
// or for each table by itself.
var throughPart = &schema.Table{Name: "_through", Source: 0, Time: schema.None, Columns: []schema.Column{
	{Name: "source", Type: schema.Text},
	{Name: "through", Type: schema.Timestamp},
	{Name: "table_name", Type: schema.Text},
	{Name: "basis", Type: schema.Text},
}}

// AddThrough reads the records of the part _through.
func (u *Upload) AddThrough(f format.Format, e charset.Encoding, r io.Reader) error {
	r, err := u.Open(throughPart.Name, r)
	if r == nil {
		return err
	}
	records, err := format.NewUploadReader(r, f, e)
	if err != nil {
		return inputError(throughPart.Name, err)
	}
	for decoder := format.NewDecoder(throughPart, u.options.Source); ; {
		record, err := nextRecord(throughPart, records)
		if record == nil {
			return err
		}
		row, problem := decoder.Decode(record)
		if problem != nil {
			return inputError(throughPart.Name, problem)
		}
		if err := u.addThrough(row.Values); err != nil {
			return refusal.Errorf(refusal.CodeOf(err), "table %s, line %d: %w", throughPart.Name, record.Line, err)
		}
	}
}

func (u *Upload) addThrough(row []schema.Value) error {
	source, table, basis := row[0].Bytes, string(row[2].Bytes), recency.Basis(row[3].Bytes)
	if err := u.options.By.SpeakFor(source); err != nil {
		return err
	}
	switch {
	case basis == "":
		basis = recency.Promised
	case basis != recency.Promised && basis != recency.Assumed:
		return refusal.Errorf(refusal.BadRow, "basis %s is not promised or assumed", refusal.Excerpt(string(basis)))
	case basis == recency.Assumed && table == "" && u.options.Tables == nil:
		return refusal.Errorf(refusal.BadRow, "the basis assumed needs a table_name, since lateness is a table's")
	}
	c, err := u.vouches.claim(source)
	if err != nil {
		return err
	}
	said := &saying{instantOf(row[1]), basis}
	if c.sent = true; table == "" {
		c.stated = said
		return nil
	}
	if table, err = u.vouchedTable(table); err == nil {
		c.in(table).stated = said
	}
	return err
}

// vouchedTable checks the name of a table that the upload vouches for, and returns it as the table spells it.
// Only an open stream has reason to name one that is not there: it may feed a table that is made with its first rows.
func (u *Upload) vouchedTable(name string) (string, error) {
	switch t := u.db.Tables().ByName(name); {
	case t != nil && t.Source != schema.None:
		return t.Name, nil
	case t != nil:
		return "", refusal.Errorf(refusal.BadRequest, "table %s has no source column, so nobody vouches for it", t.Name)
	case u.options.Interval == 0 || strings.HasPrefix(schema.FoldCase(name), "hitherto.") || !u.db.limit.HasTable(name):
		return "", refusal.Errorf(refusal.NotFound, "there is no table %s to vouch for", refusal.Excerpt(name))
	}
	if err := schema.CheckName("table", name); err != nil {
		return "", refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	if names, known := u.db.store.Head().Sources.TableNames(name); !known {
		u.unmade++
		if u.unmade > maxUnmade || names+u.unmade > maxTableNames*u.db.limits.Tables {
			return "", refusal.Errorf(refusal.TooLarge,
				"too many tables that do not exist have been vouched for; create %s first", refusal.Excerpt(name))
		}
	}
	return schema.FoldCase(name), nil
}

// Streams can name so many tables that nobody has heard of in one upload, and in all so many times the limit on tables.
const (
	maxUnmade     = 1000
	maxTableNames = 10
)
