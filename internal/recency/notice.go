package recency

import (
	"encoding/json"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// notice is something wrong that the server has seen in a source's rows for a table. It is shown for a day.
type notice struct {
	// Table is folded.
	Table string  `json:"table"`
	Text  string  `json:"text"`
	At    Instant `json:"at"`
}

// notices has the last one for each table, newest first. It is immutable, and nil if there are none.
// Only the first is shown, but a client with a limit may not see that.
type notices []notice

func (s *source) addNotice(table, text string, now Instant) {
	table = schema.FoldCase(table)
	others := s.notices.without(func(n notice) bool { return n.Table == table || n.At+day <= now })
	s.notices = new(append(notices{{table, text, now}}, others.all()...))
}

func (ns *notices) all() notices {
	if ns == nil {
		return nil
	}
	return *ns
}

func (ns *notices) without(gone func(notice) bool) *notices {
	if !slices.ContainsFunc(ns.all(), gone) {
		return ns
	}
	if left := slices.DeleteFunc(slices.Clone(*ns), gone); len(left) > 0 {
		return &left
	}
	return nil
}

func (ns *notices) stored() schema.Value {
	if ns == nil {
		return schema.Value{}
	}
	text, _ := json.Marshal(ns) // strings and numbers cannot fail
	return schema.TextValue(string(text))
}

func restoreNotices(text string) (ns *notices) {
	if text == "" || json.Unmarshal([]byte(text), &ns) != nil {
		return nil
	}
	return ns
}
