package convert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A reading is compared with the last that was sent, and never with the last that was read, or small steps would add up
// unseen. That one is the server's row, which also has the tolerance. So no restart or restore can loosen the promise.

// filter is an input's tolerances, for one definition of its table.
type filter struct {
	table      *schema.Table
	tolerances config.Tolerances
}

// stamp returns the _tolerance of a row.
func (f filter) stamp(row []schema.Value) schema.Value {
	var members []byte
	for i, c := range f.table.Visible() {
		tolerance, own := f.tolerances[schema.FoldCase(c.Name)]
		if !own {
			tolerance = f.tolerances[""]
		}
		amount := tolerance.Amount
		if tolerance.Percent && f.table.IsReading(i) && !row[i].IsNull() {
			reading, _ := strconv.ParseFloat(row[i].String(), 64) // it is a number
			amount *= math.Abs(reading) / 100
		}
		switch {
		case i == f.table.Time: // which is that of the reading that was sent
			members = append(format.AppendName(members, c.Name), "null"...)
		case f.table.IsReading(i) && !row[i].IsNull() && amount > 0 && amount <= math.MaxFloat64:
			members = strconv.AppendFloat(format.AppendName(members, c.Name), amount, 'g', -1, 64)
		}
	}
	if members == nil {
		return schema.Value{}
	}
	return schema.Value{Type: schema.JSON, Bytes: fmt.Appendf(nil, "{%s}", members[1:])}
}

// mark gives a row that was read its _tolerance.
func (f filter) mark(row *format.Row) {
	row.Values[f.table.ToleranceColumn()], row.Plain = f.stamp(row.Values), false
}

// distrust takes it from a stored row that other settings have given theirs, so that the next reading is sent.
func (f filter) distrust(row *format.Row) {
	stored := &row.Values[f.table.ToleranceColumn()]
	if !bytes.Equal(stored.Bytes, f.stamp(row.Values).Bytes) {
		*stored = schema.Value{Type: schema.JSON, Bytes: []byte("{}")}
	}
}

// covers reports whether a row that was sent can stand for one that has been read. Both are JSON objects.
func (f filter) covers(sent, read []byte) bool {
	var was, now, amounts map[string]json.RawMessage
	if json.Unmarshal(sent, &was) != nil || json.Unmarshal(read, &now) != nil {
		return false
	}
	own := f.table.Columns[f.table.ToleranceColumn()].Name
	if json.Unmarshal(was[own], &amounts) != nil || len(amounts) == 0 {
		return false
	}
	for name, amount := range amounts {
		isTime := f.table.Find(name) == f.table.Time
		if isTime && !f.lasts(was[name], now[name]) || !isTime && !isWithin(was[name], now[name], amount) {
			return false
		}
		delete(was, name)
		delete(now, name)
	}
	delete(was, own)
	delete(now, own)
	return maps.EqualFunc(was, now, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
}

// lasts reports whether a row with one time is far from expiring when another is read.
func (f filter) lasts(sent, read json.RawMessage) bool {
	retention := f.table.LeastRetention()
	if retention == 0 {
		return true
	}
	var was, now time.Time
	return json.Unmarshal(sent, &was) == nil && json.Unmarshal(read, &now) == nil && now.Sub(was) < retention/2
}

// isWithin compares exactly, as a float would not for a large integer. Only a finite number is near another.
func isWithin(a, b, amount json.RawMessage) bool {
	var numbers [3]big.Rat
	for i, text := range []json.RawMessage{a, b, amount} {
		if _, ok := numbers[i].SetString(strings.Trim(string(text), `"`)); !ok {
			return bytes.Equal(a, b)
		}
	}
	moved := numbers[0].Sub(&numbers[0], &numbers[1])
	return moved.Abs(moved).Cmp(&numbers[2]) < 0
}

// withToleranceColumn returns the input's table once that has one.
func (c *Converter) withToleranceColumn(ctx context.Context, t *schema.Table) (*schema.Table, error) {
	if err := c.env.CheckTolerances(c.Input, t); err != nil {
		return nil, c.misfit(err)
	}
	switch {
	case t.ToleranceColumn() != schema.None:
		return t, nil
	case t.Find(schema.ToleranceName) != schema.None:
		return nil, c.misfit(fmt.Errorf("column %s of table %s must be JSON", schema.ToleranceName, t.Name))
	case t.ID == 0 || c.isCheck(): // it is yet to be made, or is not to be changed
		t = t.Clone()
		t.Columns = append(t.Columns, schema.Column{Name: schema.ToleranceName, Type: schema.JSON})
		return t, nil
	}
	if _, err := c.env.Client.Exec(ctx, schema.AddToleranceSQL(t.Name)); err != nil {
		return nil, fmt.Errorf("add %s to table %s: %w", schema.ToleranceName, t.Name, err)
	}
	altered, err := ingest.FetchTable(ctx, c.env.Client, t.Name)
	if err == nil && (altered == nil || altered.ToleranceColumn() == schema.None) {
		err = fmt.Errorf("table %s was changed while %s was added to it", t.Name, schema.ToleranceName)
	}
	return altered, err
}
