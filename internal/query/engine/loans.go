package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// loans has what sessions have lent to the engine, which names each by a number.
// Its methods answer the process's calls.
type loans struct {
	last atomic.Int64
	byID sync.Map
}

// loan is of rows or of turns. Its lock is held while it is in use, so that none outlasts its session.
type loan struct {
	sync.RWMutex
	rows    *schema.Rowset
	giveWay func()
}

// loanKey is a rowset's place among those that its session lends, and its columns.
type loanKey struct {
	place   int
	columns string
}

var errNotLent = errors.New("the session has ended")

// lend makes a loan until the session closes.
func (s *Session) lend(id int64, l *loan) {
	all := &s.engine.loans
	all.byID.Store(id, l)
	s.atClose = append(s.atClose, func() {
		all.byID.CompareAndDelete(id, l) // the next session may have the number already
		l.Lock()
		defer l.Unlock()
		l.rows, l.giveWay = nil, nil
	})
}

func (ls *loans) use(id int64, use func(*loan) error) error {
	found, ok := ls.byID.Load(id)
	if !ok {
		return errNotLent
	}
	l := found.(*loan)
	l.RLock()
	defer l.RUnlock()
	if l.rows == nil && l.giveWay == nil {
		return errNotLent
	}
	return use(l)
}

// ReadRows returns a FROM item for a rowset, which holds for this session and those beside it.
func (s *Session) ReadRows(rows *schema.Rowset) string {
	return protocol.RowsFunction + "(" + s.lendRows(rows) + ")"
}

// lendRows mostly returns what it did for the connection's last session, so that the views need not be made again.
// A number is used again only for the same columns, since a read by an abandoned query may come late.
func (s *Session) lendRows(rows *schema.Rowset) (literal string) {
	columns, _ := json.Marshal(rows.Columns) // of numbers and strings
	key := loanKey{s.lent, string(columns)}
	if s.lent++; s.loans[key] == 0 {
		s.loans[key] = s.engine.loans.last.Add(1)
	}
	s.lend(s.loans[key], &loan{rows: rows})
	described := protocol.Rowset{Loan: s.loans[key], MaxLen: 1<<bits.Len(uint(rows.Len)) - 1, Columns: rows.Columns}
	text, _ := json.Marshal(described)
	return schema.QuoteText(string(text))
}

// Read is protocol.ReadCall.
func (ls *loans) Read(from protocol.Place, fetched *protocol.Fetched) error {
	return ls.use(from.Loan, func(l *loan) (err error) {
		if from.Row >= l.rows.Len { // the read was meant for an earlier loan
			return errNotLent
		}
		read := l.rows.Read
		if read == nil {
			read = l.readByRows
		}
		fetched.Page, fetched.End, err = read(from.Row, min(from.Row+protocol.PageRows, l.rows.Len), from.Columns)
		fetched.Last = fetched.End >= l.rows.Len
		return err
	})
}

func (l *loan) readByRows(from, to int, columns []int) (page []schema.Vector, end int, err error) {
	page, cells := make([]schema.Vector, len(columns)), make([]schema.Value, len(l.rows.Columns))
	for i, column := range columns {
		page[i].Type = l.rows.Columns[column].Type
	}
	for row := from; row < to; row++ {
		if l.rows.Row(row, cells) {
			for i, column := range columns {
				page[i].Append(cells[column])
			}
		}
	}
	return page, to, nil
}

// GiveWay has the session's queries call a function between their tasks, which can hold them up.
// The engine's shared threads go on with them, but then serve other queries in turn.
func (s *Session) GiveWay(giveWay func(context.Context)) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.turns = s.engine.loans.last.Add(1)
	s.lend(s.turns, &loan{giveWay: func() { giveWay(ctx) }})
	s.atClose = append(s.atClose, cancel)
}

// Turn is protocol.TurnCall.
func (ls *loans) Turn(id int64, _ *struct{}) error {
	return ls.use(id, func(l *loan) error {
		l.giveWay()
		return nil
	})
}

// Mask has the rows to leave out of each file in a list. A set may be nil, and must never change.
type Mask []bitset.Set

// unknownSet stands for what a slot holds if that is not known. It is the same as no other.
func unknownSet() bitset.Set { return bitset.New(1) }

// Unmasked returns a condition on the rows of ReadFiles that holds, in this session, for those which are not in m.
// For one file it does not use FileNumber.
func (s *Session) Unmasked(m Mask) string {
	// The next session on the connection fills the same slots, and so can keep the views, and mostly the sets.
	first := s.number<<protocol.SlotBits + int64(s.masked)
	for _, set := range m {
		if s.masked == len(s.masks) {
			s.masks = append(s.masks, unknownSet())
		}
		old := s.masks[s.masked]
		if len(old) != len(set) || len(set) > 0 && &old[0] != &set[0] {
			s.masks[s.masked], s.unsent[int64(s.masked)] = set, protocol.Bytes(set)
		}
		s.masked++
	}
	if len(m) == 1 {
		return fmt.Sprintf("%s(%d | %s)", protocol.MaskFunction, first<<protocol.RowBits, RowNumber)
	}
	return fmt.Sprintf("%s(((%d + %s::BIGINT) << %d) | %s)",
		protocol.MaskFunction, first, FileNumber, protocol.RowBits, RowNumber)
}
