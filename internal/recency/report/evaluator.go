package report

import (
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// evaluator is the engine and the snapshot, as planning and analysis see them.
type evaluator struct {
	*Reporter
	ctx context.Context
	// connected is nil until it is needed.
	connected Session
}

func (e *evaluator) session() (_ Session, err error) {
	if e.connected == nil {
		e.connected, err = e.Connect(e.ctx)
	}
	return e.connected, err
}

func (e *evaluator) close() {
	if e.connected != nil {
		e.connected.Close()
	}
}

func (e *evaluator) scan(sql string, params []schema.Value, visit func(page []schema.Vector) bool) error {
	session, err := e.session()
	if err != nil {
		return err
	}
	return session.Scan(sql, params, visit)
}

func (e *evaluator) Sources() *recency.Registry { return e.Reporter.Sources.Registry }

func (e *evaluator) Unparse(tree []byte) (string, error) {
	session, err := e.session()
	if err != nil {
		return "", err
	}
	return session.Unparse(tree)
}

func (e *evaluator) Clocks(zone string) (schema.Clocks, error) {
	session, err := e.session()
	if err != nil {
		return nil, err
	}
	return session.Clocks(zone)
}

// castBeside lists, for each type, the engine's types that it casts to that one to compare them.
var castBeside = map[schema.Type][]string{
	schema.Boolean:   {"BOOLEAN"},
	schema.BigInt:    {"TINYINT", "SMALLINT", "INTEGER", "BIGINT"},
	schema.Double:    {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DOUBLE"},
	schema.Text:      {"VARCHAR"},
	schema.Timestamp: {"DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"},
	schema.Date:      {"DATE"},
	schema.UUID:      {"UUID"},
	schema.Bytea:     {"BLOB"},
}

// castsBeside reports whether the engine compares one of its types with one of ours as if it were cast to that.
func castsBeside(name string, want schema.Type) bool {
	if !want.IsDecimal() {
		return slices.Contains(castBeside[want], name)
	}
	// Where two have more digits between them than a DECIMAL holds, the engine may round.
	t, _ := schema.ParseType(name)
	if slices.Contains(castBeside[schema.BigInt], name) {
		t, _ = schema.DecimalOf(len("9223372036854775807"), 0)
	}
	return t.IsDecimal() && t.Scale() <= want.Scale() && t.Precision()-t.Scale()+want.Scale() <= decimal.MaxDigits
}

const maxConstants = 100_000

func (e *evaluator) Constants(sql string, params []schema.Value, want schema.Type) ([]schema.Value, bool, error) {
	if castBeside[want] == nil && !want.IsDecimal() {
		return nil, false, nil
	}
	var values []schema.Value
	fit := true
	sql = fmt.Sprintf("SELECT typeof(v), TRY_CAST(v AS %s), v IS NULL FROM (%s) t(v)", want, sql)
	err := e.scan(sql, params, func(page []schema.Vector) bool {
		fit = len(values)+page[0].Len() <= maxConstants && castsBeside(string(page[0].Bytes(0)), want)
		for i := range page[1].Len() {
			v := page[1].At(i)
			fit = fit && v.IsNull() == (page[2].Words[i] != 0) // or it is beyond the type's range
			v.Bytes = slices.Clone(v.Bytes)
			values = append(values, v)
		}
		return fit
	})
	if err != nil || !fit {
		return nil, false, err
	}
	return values, true, nil
}

func (e *evaluator) Probe(sql string, params []schema.Value, found func([][]byte) bool) error {
	var names [][]byte
	return e.scan(sql, params, func(page []schema.Vector) bool {
		names = names[:0]
		for i := range page[0].Len() {
			names = append(names, page[0].Bytes(i))
		}
		return found(names)
	})
}
