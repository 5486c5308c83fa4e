package manifest

import (
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// The catalog's checksum is the sum of the hashes of its rows, so it also misses a row that has vanished.
// A commit adds what it inserts and subtracts what it deletes. So it costs by its change, and never makes damage good.

var errChecksum = errors.New("it is damaged: its rows are not those that were written")

// hashRow takes values as a driver gives them.
func hashRow(table string, values ...any) int64 {
	text := []byte(table)
	for _, value := range values {
		switch v := value.(type) {
		case int64:
			text = binary.LittleEndian.AppendUint64(append(text, 'i'), uint64(v))
		case string:
			text = append(binary.LittleEndian.AppendUint64(append(text, 't'), uint64(len(v))), v...)
		default: // only damage makes any other
			text = append(text, '?')
		}
	}
	return int64(xxh3.Hash(text))
}

// progress is the one row of that table.
type progress struct {
	commits          int64
	sorted, closedAt schema.Seq
	checksum         int64
}

func (p progress) hash() int64 {
	return hashRow("progress", p.commits, int64(p.sorted), int64(p.closedAt))
}

// progress takes a statement that gives the row.
func (t *transaction) progress(query string) (p progress) {
	t.each(query, nil, &p.commits, &p.sorted, &p.closedAt, &p.checksum)
	return p
}

// seal is the last statement of a transaction that has changed rows.
func (t *transaction) seal(old, next progress) {
	t.exec("UPDATE progress SET sorted = $1, closed_at = $2, checksum = $3",
		next.sorted, next.closedAt, old.checksum+t.sum+next.hash()-old.hash())
}

// addChecksum gives one to a catalog that is new, or of version 4.
func (t *transaction) addChecksum() {
	for _, table := range []string{"tables", "runs", "files", "gaps"} {
		t.read(table, "1", nil)
	}
	t.readDefinitions()
	t.exec("UPDATE progress SET checksum = $1", t.sum+t.progress("SELECT * FROM progress").hash())
}

// readDefinitions adds up those of the catalog's own tables, which SQLite keeps as text.
func (t *transaction) readDefinitions() {
	if t.sqlite {
		const query = "SELECT sql FROM sqlite_schema WHERE type = 'table'"
		t.hashEach("schema", query, nil, func(_ *sql.Rows, hash int64) error {
			t.sum += hash
			return nil
		})
	}
}

func (t *transaction) insert(table string, values ...any) {
	places := make([]string, len(values))
	for i := 0; i < len(values) && t.err == nil; i++ {
		places[i] = fmt.Sprint("$", i+1)
		values[i], t.err = driver.DefaultParameterConverter.ConvertValue(values[i])
	}
	t.exec("INSERT INTO "+table+" VALUES ("+strings.Join(places, ", ")+")", values...)
	t.sum += hashRow(table, values...)
}

// remove returns how many rows it has deleted.
func (t *transaction) remove(table, where string, args ...any) (count int) {
	t.hashEach(table, "DELETE FROM "+table+" WHERE "+where+" RETURNING *", args, func(_ *sql.Rows, hash int64) error {
		t.sum, count = t.sum-hash, count+1
		return nil
	})
	return count
}

// read is each for all of a table's rows and columns. It adds up the very rows that it visits.
func (t *transaction) read(table, order string, visit func() error, dest ...any) {
	t.hashEach(table, "SELECT * FROM "+table+" ORDER BY "+order, nil, func(row *sql.Rows, hash int64) error {
		if t.sum += hash; visit == nil {
			return nil
		}
		if err := row.Scan(dest...); err != nil {
			return err
		}
		return visit()
	})
}

func (t *transaction) hashEach(table, query string, args []any, visit func(row *sql.Rows, hash int64) error) {
	t.query(query, args, func(row *sql.Rows) error {
		columns, err := row.Columns()
		values, dest := make([]any, len(columns)), make([]any, len(columns))
		for i := range dest {
			dest[i] = &values[i]
		}
		if err := errors.Join(err, row.Scan(dest...)); err != nil {
			return err
		}
		return visit(row, hashRow(table, values...))
	})
}
