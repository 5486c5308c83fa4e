package pgsql

import (
	"cmp"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// CopyFrom is COPY … FROM STDIN. Columns is nil for all.
type CopyFrom struct {
	Table   string
	Columns []string
	CopyFormat
}

// CopyTo is COPY … TO STDOUT.
type CopyTo struct {
	SQL string
	CopyFormat
}

// CopyFormat is what the options of a COPY come to.
type CopyFormat struct {
	format.CopyStyle
	Binary bool
	// MatchHeader is set if the header must name the columns.
	MatchHeader bool
}

func (p *parser) copy() Command {
	var from CopyFrom
	var sql string
	if p.At("(") {
		sql = p.query(p.Parenthesized())
	} else {
		from.Table = p.TableName()
		space, table, qualified := strings.Cut(from.Table, ".")
		quoted, columns := schema.QuoteName(from.Table), []string{"*"}
		if qualified && schema.FoldCase(space) == "public" {
			from.Table, quoted = table, schema.QuoteName(table)
		} else if qualified {
			quoted = schema.QuoteName(space) + "." + schema.QuoteName(table)
		}
		if p.At("(") {
			from.Columns, columns = p.NameList(), nil
			for _, name := range from.Columns {
				columns = append(columns, schema.QuoteName(name))
			}
		}
		sql = "SELECT " + strings.Join(columns, ", ") + " FROM " + quoted
	}
	in := from.Table != "" && p.Accept("FROM")
	if !in {
		p.Expect("TO")
	}
	if !p.Accept("STDIN") && !p.Accept("STDOUT") {
		p.Refusef(refusal.Unsupported,
			`COPY takes STDIN or STDOUT, and never a file of the server's; in psql, use \copy`)
	}
	if from.CopyFormat = p.copyFormat(); in {
		return from
	}
	return CopyTo{sql, from.CopyFormat}
}

// copyOptions reads them in either syntax.
func (p *parser) copyOptions() map[string]string {
	options := map[string]string{}
	p.Accept("WITH")
	if p.At("(") {
		p.List(func() {
			name := p.identifier()
			options[name] = "true"
			if name == "force_quote" || name == "force_null" || name == "force_not_null" {
				p.Refusef(refusal.Unsupported, "COPY has no option %s here", strings.ToUpper(name))
			} else if !p.At(",") && !p.At(")") {
				options[name] = p.value()
			}
		})
	}
	for p.Token.Kind == sqltext.Word {
		switch name := p.identifier(); name {
		case "csv", "binary":
			options["format"] = name
		case "header", "freeze":
			options[name] = "true"
		default:
			p.Accept("AS")
			options[name] = p.value()
		}
	}
	return options
}

func (p *parser) copyFormat() (f CopyFormat) {
	options := p.copyOptions()
	switch name := schema.FoldCase(cmp.Or(options["format"], "text")); name {
	case "text", "binary":
		f.Binary, f.Delimiter, f.Null = name == "binary", '\t', `\N`
	case "csv":
		f.CSV, f.Delimiter, f.Quote = true, ',', '"'
	default:
		p.Failf("the formats of COPY are text, csv and binary")
	}
	characters := map[string]*byte{"delimiter": &f.Delimiter, "quote": &f.Quote, "escape": &f.Escape}
	for name, value := range options {
		switch folded := schema.FoldCase(value); name {
		case "format", "freeze":
		case "null":
			f.Null = value
		case "header":
			on, err := pgfunc.ParseBool(value)
			f.Header, f.MatchHeader = on || folded == "match", folded == "match"
			if err != nil && !f.MatchHeader {
				p.Failf("HEADER takes true, false or match")
			}
		case "encoding":
			var err error
			if f.Encoding, err = charset.Named(value); err != nil {
				p.Failf("ENCODING: %v", err)
			}
		case "delimiter", "quote", "escape":
			if len(value) != 1 || value == "\n" || value == "\r" || !f.CSV &&
				(name != "delimiter" || strings.ContainsAny(value, `\.abcdefghijklmnopqrstuvwxyz0123456789`)) {
				p.Failf("%q cannot be the %s of this format", value, strings.ToUpper(name))
			} else {
				*characters[name] = value[0]
			}
		default:
			p.Refusef(refusal.Unsupported, "COPY has no option %s here", strings.ToUpper(name))
		}
	}
	f.Escape = cmp.Or(f.Escape, f.Quote)
	if f.Delimiter == f.Quote || strings.IndexByte(f.Null, f.Delimiter) >= 0 {
		p.Failf("the DELIMITER must not be the QUOTE, or be in the NULL")
	}
	return f
}

// IsUTF8 reports whether a client with this encoding can be sent UTF-8.
func IsUTF8(encoding string) bool {
	name := strings.NewReplacer("-", "", "_", "", "'", "").Replace(schema.FoldCase(encoding))
	return name == "utf8" || name == "unicode" || name == "sqlascii"
}
