package pgwire

import (
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

const maxPortals = 1000

// extended deals with a message of the extended protocol. With an error it returns the SQL that it was about.
func (s *session) extended(kind byte, body []byte) (sql string, err error) {
	var message pgproto3.FrontendMessage
	switch kind {
	case 'P':
		message = &pgproto3.Parse{}
	case 'B':
		message = &pgproto3.Bind{}
	case 'D':
		message = &pgproto3.Describe{}
	case 'E':
		message = &pgproto3.Execute{}
	default:
		message = &pgproto3.Close{}
	}
	if err := message.Decode(body); err != nil {
		return "", errorf(protocolViolation, "%v", err)
	}
	switch m := message.(type) {
	case *pgproto3.Parse:
		return m.Query, s.parse(m)
	case *pgproto3.Bind:
		return "", s.bind(m)
	case *pgproto3.Describe:
		if m.ObjectType == 'S' {
			return s.describeStatement(m.Name)
		}
		return s.withPortal(m.Name, s.describePortal)
	case *pgproto3.Execute:
		return s.withPortal(m.Portal, func(p *portal) error { return s.execute(p, int64(m.MaxRows), s.follows('S')) })
	case *pgproto3.Close:
		if m.ObjectType == 'S' {
			s.statements.remove(m.Name)
		} else {
			s.setPortal(m.Name, nil)
		}
		s.send(&pgproto3.CloseComplete{})
	}
	return "", nil
}

func (s *session) parse(m *pgproto3.Parse) error {
	statements := append(sqltext.Statements(m.Query), "")
	switch {
	case m.Name != "" && s.statements.byName[m.Name] != nil:
		return errDuplicateStatement(m.Name)
	case len(statements) > 2:
		return errorf(syntaxError, "a prepared statement is one statement, and not %d", len(statements)-1)
	}
	s.statements.remove(m.Name)
	statement, err := s.prepare(statements[0], m.ParameterOIDs)
	if err == nil {
		statement.size = len(m.Name) + len(m.Query) + 4*len(statement.params)
		err = s.addStatement(m.Name, statement)
	}
	if err == nil {
		s.send(&pgproto3.ParseComplete{})
	}
	return err
}

func errDuplicateStatement(name string) error {
	return errorf(duplicateStatement, "prepared statement %s exists already", refusal.Excerpt(name))
}

func (s *session) statement(name string) (*prepared, error) {
	if statement := s.statements.byName[name]; statement != nil {
		return statement, nil
	}
	return nil, errorf(noStatement, "prepared statement %s does not exist", refusal.Excerpt(name))
}

// formats has no code if all are text, one for all, or one for each.
type formats []int16

func (f formats) binary(i int) bool {
	return len(f) > 0 && f[min(i, len(f)-1)] == pgtype.BinaryFormatCode
}

func (f formats) check(n int, what string) error {
	if len(f) > 1 && len(f) != n || slices.ContainsFunc(f, func(code int16) bool { return code&^1 != 0 }) {
		return errorf(protocolViolation, "the format codes %v do not fit %d %s", []int16(f), n, what)
	}
	return nil
}

func (s *session) bind(m *pgproto3.Bind) error {
	statement, err := s.statement(m.PreparedStatement)
	switch {
	case err != nil:
		return err
	case len(m.Parameters) != len(statement.params):
		return errorf(protocolViolation, "the statement takes %d parameters, and got %d",
			len(statement.params), len(m.Parameters))
	}
	given := formats(m.ParameterFormatCodes)
	if err := given.check(len(m.Parameters), "parameters"); err != nil {
		return err
	}
	// Text can be read later, once its use has told its type.
	if slices.Contains(statement.params, 0) && slices.Contains(given, pgtype.BinaryFormatCode) {
		if _, err := s.inferParams(statement); err != nil {
			return err
		}
	}
	p := &portal{statement: statement, formats: m.ResultFormatCodes, params: make([]pgvalue.Param, len(m.Parameters))}
	p.size = statement.size // which it keeps, though that be closed
	for i, data := range m.Parameters {
		p.size += len(data)
		if p.params[i], err = s.codec.Param(statement.params[i], given.binary(i), data); err != nil {
			return errorf(badText, "parameter $%d: %v", i+1, err)
		}
	}
	if err := s.addPortal(m.DestinationPortal, p); err != nil {
		return err
	}
	s.send(&pgproto3.BindComplete{})
	return nil
}

func (s *session) describeStatement(name string) (sql string, err error) {
	statement, err := s.statement(name)
	if err != nil {
		return "", err
	}
	if err := s.describe(statement); err != nil {
		return statement.sql, err
	}
	s.send(&pgproto3.ParameterDescription{ParameterOIDs: statement.params}, rowDescription(statement.columns, nil))
	return "", nil
}

// describePortal starts its query, which tells more surely than any description what the columns are.
func (s *session) describePortal(p *portal) error {
	if !p.started {
		p.statement.columns = nil
	}
	if err := s.open(p); err != nil {
		return err
	}
	// Unless its Execute is here too, the client may take its time.
	if p.cursor != nil && !s.follows('E') {
		if err := s.wait(p.cursor); err != nil {
			return err
		}
	}
	s.send(rowDescription(p.columns, p.formats))
	return nil
}

func (s *session) withPortal(name string, use func(*portal) error) (sql string, err error) {
	p := s.portals[name]
	if p == nil {
		return "", errNoCursor(name)
	}
	return p.statement.sql, use(p)
}

func errNoCursor(name string) error {
	return errorf(noCursor, "cursor %s does not exist; a transaction's end closes its cursors", refusal.Excerpt(name))
}

// rowDescription is NoData for no columns.
func rowDescription(columns []column, f formats) pgproto3.BackendMessage {
	if columns == nil {
		return &pgproto3.NoData{}
	}
	fields := make([]pgproto3.FieldDescription, len(columns))
	for i, c := range columns {
		fields[i] = (pgproto3.FieldDescription{
			Name: []byte(c.name), DataTypeOID: c.oid, DataTypeSize: pgvalue.Size(c.oid), TypeModifier: -1,
		})
		if f.binary(i) {
			fields[i].Format = pgtype.BinaryFormatCode
		}
	}
	return &pgproto3.RowDescription{Fields: fields}
}
