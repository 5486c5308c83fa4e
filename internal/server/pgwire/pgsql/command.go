// Package pgsql reads what PostgreSQL's clients say about a session: its settings, transactions and cursors, and COPY.
package pgsql

import (
	"math"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Command is one of the types below.
type Command interface{ command() }

type (
	// Query only reads. It and the next two are left for package dialect.
	Query struct{ SQL string }
	// Write adds, changes or deletes rows. It Returns some if it has RETURNING.
	Write struct {
		SQL     string
		Returns bool
	}
	// Define makes, changes or drops a table.
	Define struct {
		SQL    string
		Alters bool
	}

	// Begin starts a transaction.
	Begin struct{ Modes }
	// SetModes is SET TRANSACTION, or with Session the default for later ones.
	SetModes struct {
		Modes
		Session bool
	}
	// End is COMMIT or ROLLBACK.
	End struct{ Commit bool }
	// Savepoint makes one.
	Savepoint struct{ Name string }
	// Release forgets a savepoint.
	Release struct{ Name string }
	// RollbackTo returns to a savepoint.
	RollbackTo struct{ Name string }

	// Set gives a setting a value, or with nil its first one. RESET ALL has no Name.
	Set struct {
		Name  string
		Value *string
		Local bool
	}
	// Show is of all settings if it has no Name.
	Show struct{ Name string }
	// Discard forgets What: ALL, PLANS, SEQUENCES or TEMP.
	Discard struct{ What string }
	// Prepare names a Query or a Write. Types has those of its first parameters, as they were written.
	Prepare struct {
		Name, SQL string
		Types     []string
	}
	// Execute runs that. Its Arguments are expressions.
	Execute struct {
		Name      string
		Arguments []string
	}
	// Deallocate is of all statements if it has no Name.
	Deallocate struct{ Name string }

	// Declare opens a cursor, which with Hold outlasts its transaction.
	Declare struct {
		Name, SQL string
		Hold      bool
	}
	// Fetch reads on in a cursor.
	Fetch struct {
		Name  string
		Count int64
	}
	// Close is of all cursors if it has no Name.
	Close struct{ Name string }
)

// Modes are a transaction's, as the values of settings. One that was not given is "".
type Modes struct{ Isolation, ReadOnly string }

func (Query) command()       {}
func (Write) command()       {}
func (Define) command()      {}
func (Begin) command()       {}
func (SetModes) command()    {}
func (End) command()         {}
func (Savepoint) command()   {}
func (Release) command()     {}
func (RollbackTo) command()  {}
func (Set) command()         {}
func (Show) command()        {}
func (Discard) command()     {}
func (Prepare) command()     {}
func (Execute) command()     {}
func (Deallocate) command()  {}
func (CreateIndex) command() {}
func (DropIndex) command()   {}
func (Declare) command()     {}
func (Fetch) command()       {}
func (Close) command()       {}
func (CopyFrom) command()    {}
func (CopyTo) command()      {}

type parser struct{ sqltext.Parser }

// Parse reads one statement.
func Parse(sql string) (Command, error) {
	p := &parser{*sqltext.NewParser(sql)}
	c := p.command(sql)
	if err := p.Finish(); err != nil {
		return nil, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return c, nil
}

func (p *parser) command(sql string) Command {
	if c := p.transactionCommand(); c != nil {
		return c
	}
	switch {
	case p.Accept("SET"):
		return p.set()
	case p.Accept("RESET"):
		return Set{Name: p.settingOrAll()}
	case p.At("SHOW") && !p.ahead("SHOW", "TABLES") && !p.ahead("SHOW", "CREATE"):
		p.Advance()
		return Show{p.settingOrAll()}
	case p.Accept("DISCARD"):
		return Discard{strings.Replace(p.oneOf("ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"), "ORARY", "", 1)}
	case p.Accept("PREPARE"):
		return p.prepare()
	case p.Accept("EXECUTE"):
		return Execute{p.identifier(), p.items()}
	case p.Accept("CREATE", "INDEX"):
		return p.createIndex()
	case p.Accept("CREATE", "UNIQUE", "INDEX"):
		p.Refusef(refusal.Unsupported, "a unique index is not supported; give the table a PRIMARY KEY, "+
			"and a row then replaces the one with its key")
	case p.Accept("DROP", "INDEX"):
		return p.dropIndex()
	case p.Accept("DEALLOCATE"):
		p.Accept("PREPARE")
		return Deallocate{p.nameOrAll()}
	case p.Accept("DECLARE"):
		return p.declare()
	case p.Accept("FETCH"):
		return p.fetch()
	case p.Accept("CLOSE"):
		return Close{p.nameOrAll()}
	case p.Accept("COPY"):
		return p.copy()
	}
	first := p.Token
	switch p.Rest(); {
	case first.Is("INSERT"), first.Is("DELETE"), first.Is("UPDATE"):
		return Write{sql, returns(sql)}
	case first.Is("CREATE"), first.Is("ALTER"), first.Is("DROP"), first.Is("TRUNCATE"), first.Is("REFRESH"):
		return Define{sql, first.Is("ALTER")}
	}
	return Query{sql}
}

// returns looks for a reserved word, which is a name only after AS or a dot.
func returns(sql string) bool {
	var before sqltext.Token
	for p := sqltext.NewParser(sql); p.Token.Kind != sqltext.End; before = p.Advance() {
		if p.At("RETURNING") && !before.Is(".") && !before.Is("AS") {
			return true
		}
	}
	return false
}

func (p *parser) ahead(texts ...string) bool {
	ahead := *p
	return ahead.Accept(texts...)
}

func (p *parser) oneOf(texts ...string) string {
	for _, text := range texts {
		if p.Accept(strings.Fields(text)...) {
			return text
		}
	}
	p.Expected(strings.Join(texts, " or "))
	return ""
}

// identifier is in lower case, unless it was quoted.
func (p *parser) identifier() string {
	if p.Token.Kind == sqltext.Word {
		return schema.FoldCase(p.Advance().Text)
	}
	name := p.Name("a name")
	if name == "" {
		p.Failf("a name cannot be empty")
	}
	return name
}

func (p *parser) nameOrAll() string {
	if p.Accept("ALL") {
		return ""
	}
	return p.identifier()
}

func (p *parser) transactionCommand() Command {
	noise := func() { _ = p.Accept("TRANSACTION") || p.Accept("WORK") }
	switch {
	case p.Accept("BEGIN"), p.Accept("START", "TRANSACTION"):
		noise()
		return Begin{p.modes()}
	case p.Accept("COMMIT"), p.Accept("END"):
		noise()
		return End{Commit: true}
	case p.Accept("ROLLBACK"), p.Accept("ABORT"):
		if noise(); !p.Accept("TO") {
			return End{}
		}
		p.Accept("SAVEPOINT")
		return RollbackTo{p.identifier()}
	case p.Accept("SAVEPOINT"):
		return Savepoint{p.identifier()}
	case p.Accept("RELEASE"):
		p.Accept("SAVEPOINT")
		return Release{p.identifier()}
	case p.Accept("SET", "TRANSACTION"):
		return SetModes{Modes: p.modes()}
	case p.Accept("SET", "SESSION", "CHARACTERISTICS", "AS", "TRANSACTION"):
		return SetModes{p.modes(), true}
	}
	return nil
}

func (p *parser) modes() (m Modes) {
	for {
		switch {
		case p.Accept("ISOLATION", "LEVEL"):
			m.Isolation = strings.ToLower(p.oneOf("READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ",
				"SERIALIZABLE"))
		case p.Accept("READ", "ONLY"):
			m.ReadOnly = "on"
		case p.Accept("READ", "WRITE"):
			m.ReadOnly = "off"
		case p.Accept(","), p.Accept("DEFERRABLE"), p.Accept("NOT", "DEFERRABLE"):
		default:
			return m
		}
	}
}

func (p *parser) settingOrAll() string {
	switch {
	case p.Accept("ALL"):
		return ""
	case p.Accept("TIME", "ZONE"):
		return "timezone"
	case p.Accept("TRANSACTION", "ISOLATION", "LEVEL"):
		return "transaction_isolation"
	case p.Accept("SESSION", "AUTHORIZATION"):
		return "session_authorization"
	}
	name := p.identifier()
	for p.Accept(".") {
		name += "." + p.identifier()
	}
	return schema.FoldCase(name)
}

func (p *parser) set() Set {
	s := Set{Local: p.Accept("LOCAL")}
	p.Accept("SESSION")
	switch {
	case p.Accept("TIME", "ZONE"):
		if s.Name = "timezone"; p.Accept("LOCAL") {
			return s
		}
	case p.Accept("NAMES"):
		s.Name = "client_encoding"
	case p.Accept("SCHEMA"):
		s.Name = "search_path"
	default:
		s.Name = p.settingOrAll()
		if s.Name == "" || !p.Accept("=") && !p.Accept("TO") {
			p.Expected("a setting, and = or TO")
		}
	}
	if p.Accept("DEFAULT") {
		return s
	}
	values := []string{p.value()}
	for p.Accept(",") {
		values = append(values, p.value())
	}
	s.Value = new(strings.Join(values, ", "))
	return s
}

func (p *parser) value() string {
	if text, ok := p.Token.Constant(); ok {
		p.Advance()
		return text
	}
	var sign string
	if p.At("-") || p.At("+") {
		sign = p.Advance().Text
	}
	if p.Token.Kind != sqltext.Number {
		return sign + p.Name("a value")
	}
	// People leave out the quotes of a duration.
	number := p.Advance()
	if p.Token.Kind == sqltext.Word && p.Token.Start == number.Stop {
		number.Text += p.Advance().Text
	}
	return sign + number.Text
}

// items returns the texts of a list in parentheses, if one comes next.
func (p *parser) items() (items []string) {
	if p.At("(") {
		p.List(func() { items = append(items, p.Expression()) })
	}
	return items
}

func (p *parser) prepare() Prepare {
	c := Prepare{Name: p.identifier(), Types: p.items()}
	p.Expect("AS")
	if p.At("INSERT") || p.At("DELETE") || p.At("UPDATE") {
		c.SQL = p.Rest()
	} else {
		c.SQL = p.query(p.Rest())
	}
	return c
}

func (p *parser) declare() Declare {
	d := Declare{Name: p.identifier()}
	_ = p.Accept("INSENSITIVE") || p.Accept("ASENSITIVE")
	p.Accept("NO", "SCROLL")
	p.Expect("CURSOR")
	d.Hold = p.Accept("WITH", "HOLD")
	p.Accept("WITHOUT", "HOLD")
	p.Expect("FOR")
	d.SQL = p.query(p.Rest())
	return d
}

// query returns a part of a command that has to be a Query.
func (p *parser) query(sql string) string {
	// These hold a query themselves, so to parse them could go as deep as the text is long.
	inner := sqltext.NewParser(sql)
	if inner.At("PREPARE") || inner.At("DECLARE") || inner.At("COPY") || !isQuery(sql) {
		p.Refusef(refusal.Syntax, "expected a query at %s", refusal.Excerpt(sql))
	}
	return sql
}

func isQuery(sql string) bool {
	c, _ := Parse(sql)
	_, ok := c.(Query)
	return ok
}

func (p *parser) fetch() Fetch {
	f := Fetch{Count: 1}
	_ = p.Accept("NEXT") || p.Accept("FORWARD")
	switch {
	case p.Accept("ALL"):
		f.Count = math.MaxInt64
	case p.Token.Kind == sqltext.Number:
		var err error
		f.Count, err = strconv.ParseInt(p.Advance().Text, 10, 64)
		if err != nil || f.Count == 0 {
			p.Failf("FETCH takes a number of rows above 0")
		}
	case p.At("-"), p.At("BACKWARD"), p.At("PRIOR"), p.At("FIRST"), p.At("LAST"), p.At("ABSOLUTE"), p.At("RELATIVE"):
		p.Refusef(refusal.Unsupported, "a cursor can only go forward")
	}
	_ = p.Accept("FROM") || p.Accept("IN")
	f.Name = p.identifier()
	return f
}

// CountParams returns the highest number of a parameter in a statement.
func CountParams(sql string) (n int) {
	if strings.Contains(sql, "$") {
		tokens, _ := sqltext.Tokens(sql) // running it reports any error
		for _, t := range tokens {
			n = max(n, t.Number())
		}
	}
	return n
}
