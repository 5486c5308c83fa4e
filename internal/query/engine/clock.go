package engine

import "github.com/hitherto-db/hitherto/internal/schema"

// StopClock returns now(), and keeps it so until Close: the engine takes it from the start of the transaction.
// No name may be bound afterwards, as Close would undo that.
func (s *Session) StopClock() (schema.Value, error) {
	s.inTransaction = true
	if err := s.exec("BEGIN"); err != nil {
		return schema.Value{}, err
	}
	rows, err := s.Query("SELECT now()", nil)
	if err != nil {
		return schema.Value{}, err
	}
	defer rows.Close()
	if !rows.Next() {
		return schema.Value{}, rows.Err()
	}
	return rows.Value(0, schema.Timestamp), nil
}
