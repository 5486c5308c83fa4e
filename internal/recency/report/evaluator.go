package report

import (
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// evaluator is the engine and the snapshot, as planning and analysis see them.
type evaluator struct {
	*Reporter
	ctx context.Context
	// connected is nil until it is needed.
	connected *engine.Session
}

func (e *evaluator) session() (_ *engine.Session, err error) {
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

func (e *evaluator) query(sql string, params []schema.Value) (*engine.Rows, error) {
	session, err := e.session()
	if err != nil {
		return nil, err
	}
	return session.Query(sql, params)
}

func (e *evaluator) Sources() *recency.Registry { return e.Reporter.Sources.Registry }

func (e *evaluator) Unparse(tree []byte) (string, error) {
	session, err := e.session()
	if err != nil {
		return "", err
	}
	return session.Unparse(tree)
}

// castBeside lists, for each type, the engine's types that it casts to that one to compare them.
var castBeside = map[schema.Type][]string{
	schema.Boolean:   {"BOOLEAN"},
	schema.BigInt:    {"TINYINT", "SMALLINT", "INTEGER", "BIGINT"},
	schema.Double:    {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DOUBLE"},
	schema.Text:      {"VARCHAR"},
	schema.Timestamp: {"DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"},
}

const maxConstants = 100_000

func (e *evaluator) Constants(sql string, params []schema.Value, want schema.Type) ([]schema.Value, bool, error) {
	if castBeside[want] == nil {
		return nil, false, nil
	}
	value := fmt.Sprintf("TRY_CAST(v AS %s)", want)
	if want == schema.Boolean {
		value += "::BIGINT"
	}
	rows, err := e.query(fmt.Sprintf("SELECT typeof(v), %s FROM (%s) t(v)", value, sql), params)
	if err != nil {
		return nil, false, err
	}
	defer rows.Close()
	var values []schema.Value
	for rows.Next() {
		if len(values) == maxConstants || !slices.Contains(castBeside[want], string(rows.Bytes(0))) {
			return nil, false, nil
		}
		values = append(values, rows.Value(1, want))
	}
	return values, true, rows.Err()
}

func (e *evaluator) Probe(sql string, params []schema.Value, found func([][]byte) bool) error {
	rows, err := e.query(sql, params)
	if err != nil {
		return err
	}
	defer rows.Close()
	var names [][]byte
	for rows.Next() {
		if names = append(names, rows.Bytes(0)); rows.EndsChunk() {
			if !found(names) {
				break
			}
			names = names[:0]
		}
	}
	return rows.Err()
}
