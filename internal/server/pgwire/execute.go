package pgwire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// prepareNamed is SQL's PREPARE, whose statements are among the protocol's.
func (s *session) prepareNamed(c pgsql.Prepare) error {
	if s.statements.byName[c.Name] != nil {
		return errDuplicateStatement(c.Name)
	}
	types, err := s.typesNamed(c.Types)
	if err != nil {
		return err
	}
	p, err := s.prepare(c.SQL, types)
	if err != nil {
		return err
	}
	if err := s.describe(p); err != nil {
		return err
	}
	p.size = len(c.Name) + len(c.SQL) + 4*len(p.params)
	return s.addStatement(c.Name, p)
}

func (s *session) typesNamed(names []string) (oids []uint32, err error) {
	for _, name := range names {
		p, err := s.prepare("SELECT CAST(NULL AS "+name+")", nil)
		if err == nil {
			err = s.describe(p)
		}
		if err != nil {
			return nil, err
		}
		oids = append(oids, p.columns[0].oid)
	}
	return oids, nil
}

// executed returns the statement that an EXECUTE names, with the types of its parameters known.
func (s *session) executed(c pgsql.Execute) (*prepared, error) {
	p, err := s.statement(c.Name)
	if err != nil {
		return nil, err
	}
	if _, nested := p.command.(pgsql.Execute); nested {
		return nil, errorf(notSupported, "an EXECUTE cannot run another")
	}
	if len(c.Arguments) != len(p.params) {
		return nil, errorf(syntaxError, "prepared statement %s takes %d parameters, and got %d",
			refusal.Excerpt(c.Name), len(p.params), len(c.Arguments))
	}
	if slices.Contains(p.params, 0) {
		_, err = s.inferParams(p)
	}
	return p, err
}

// openExecuted turns the portal of an EXECUTE into one of the statement that it names.
func (s *session) openExecuted(p *portal, c pgsql.Execute) error {
	named, err := s.executed(c)
	if err != nil {
		return err
	}
	params, err := s.evaluate(c.Arguments, named.params, p.params)
	if err != nil {
		return err
	}
	outer := p.statement
	p.statement, p.params = named, params
	if err := s.open(p); err != nil {
		return err
	}
	// The name may have meant another statement when the client was told of the columns.
	_, err = outer.expects(p.columns, query.LocalEngine)
	if err != nil && p.cursor != nil {
		p.cursor.close(err)
	}
	return err
}

// evaluate returns the values of expressions, as parameters of some types.
func (s *session) evaluate(expressions []string, types []uint32, given []pgvalue.Param) ([]pgvalue.Param, error) {
	if len(expressions) == 0 {
		return nil, nil
	}
	casts := make([]string, len(expressions))
	for i, expression := range expressions {
		t, array := pgvalue.Lookup(types[i])
		if t.Name = cmp.Or(t.Name, "text"); array {
			t.Name += "[]"
		}
		casts[i] = "CAST((" + expression + ") AS " + t.Name + ")"
	}
	c, columns, err := s.query(&portal{statement: &prepared{}, params: given}, "SELECT "+strings.Join(casts, ", "))
	if err != nil {
		return nil, err
	}
	defer c.close(nil)
	var params []pgvalue.Param
	_, err = s.readRows(c, 2, columns, nil, func(dst []byte, row rowEncoder) ([]byte, error) {
		for i, encode := range row.cells {
			var text []byte
			if !row.isNull(i) {
				if text, err = encode(nil); err != nil {
					return nil, err
				}
			}
			params = append(params, pgvalue.Param{OID: types[i], Text: string(text), Null: row.isNull(i)})
		}
		return dst, nil
	})
	if err == nil && len(params) != len(types) {
		err = errorf(notSupported, "an argument of EXECUTE must have one value")
	}
	return params, err
}
