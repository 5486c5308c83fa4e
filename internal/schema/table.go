package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// TableID identifies a table for good: one that is dropped and made again has a new id.
// A user's table has the seq that created it, and system tables have negative ids.
type TableID int64

// FirstProvisional is the least of the ids by which a transaction knows the tables that it creates, until it commits.
const FirstProvisional TableID = 1 << 62

// Provisional reports whether the id is one of those.
func (id TableID) Provisional() bool { return id >= FirstProvisional }

// Names with a meaning of their own.
const (
	SeqName     = "_seq"
	OpName      = "_op"
	DeletedName = "_deleted"
	ExtraName   = "_extra"
)

// Limits on definitions.
const (
	MaxColumns   = 1000
	MaxNameBytes = 255
)

// None is the number of a column that a table does not have.
const None = -1

// Table is a table's definition. It is never changed once in use: ALTER makes a new one.
// Columns are only ever added at the end, and a dropped one keeps its place, so their numbers are stable.
type Table struct {
	ID TableID
	// Version is the seq of the statement that made this definition.
	Version Seq
	// Origin is 0 unless a change of a type has moved the rows to this id. It is then the table's first.
	Origin TableID
	// FirstName is "" unless the table has been renamed. What load remembers goes by it.
	FirstName string
	// Tag tells the remembered deletes of a keyed table from those of all others. It outlasts the name,
	// and is there before the id. A table of format 1 has none, and goes by its first id.
	Tag string

	Name    string
	Columns []Column
	Key     []int
	Checks  []Predicate

	// Source and Time are column numbers, or None.
	Source, Time int
	// Sources is a LIKE pattern for who may write here, or "" for anyone.
	Sources string
	// Order is the order option, if it was given.
	Order Order
	// Tree is the order that the tree option gives, which starts with its column.
	Tree Order
	// Text has the column that the text option indexes, or is empty.
	Text []int
	// Retain is how long after its time a row is kept, or 0 for ever, unless it meets one of RetainWhere.
	Retain      time.Duration
	RetainWhere []Retention
	// History is the history option, if it was given. Tables.History says what holds.
	History *time.Duration
	// UploadWins says that the time is not that of the report, and so does not decide which row a key has.
	UploadWins bool
	// Outlives is "", or else names the table of whose expired rows this one has a materialized view's totals.
	Outlives string
	// Parts is nil but for the view of metrics, which is not stored.
	Parts *Parts
}

// Kind says who can change which rows.
type Kind string

// The kinds of table.
const (
	Reference Kind = "reference"
	Log       Kind = "log"
	Owned     Kind = "owned"
	Shared    Kind = "shared"
)

// NewTable returns a definition with no key and no options.
func NewTable(name string, columns ...Column) *Table {
	return &Table{Name: name, Columns: columns, Source: None, Time: None}
}

// Clone returns a copy that can be altered.
func (t *Table) Clone() *Table {
	c := *t
	c.Columns, c.Checks = slices.Clone(t.Columns), slices.Clone(t.Checks)
	c.RetainWhere = slices.Clone(t.RetainWhere)
	return &c
}

// FirstID returns the id by which senders know the table.
func (t *Table) FirstID() TableID { return cmp.Or(t.Origin, t.ID) }

// DeletesTag returns what its remembered deletes go by.
func (t *Table) DeletesTag() string { return cmp.Or(t.Tag, strconv.FormatInt(int64(t.FirstID()), 10)) }

// Keyed reports whether rows replace each other.
func (t *Table) Keyed() bool { return len(t.Key) > 0 }

// ByTime reports whether a row can lose to an earlier one with its key, by having the older time.
func (t *Table) ByTime() bool {
	return t.Keyed() && t.Time != None && !t.UploadWins && !slices.Contains(t.Key, t.Time)
}

// Admits reports whether a source may write to the table.
func (t *Table) Admits(source string) bool {
	return t.Sources == "" || Matches([]byte(source), []byte(t.Sources))
}

// Kind returns the table's kind.
func (t *Table) Kind() Kind {
	switch {
	case t.Source == None:
		return Reference
	case !t.Keyed():
		return Log
	case slices.Contains(t.Key, t.Source):
		return Owned
	}
	return Shared
}

// SortOrder returns the order of the rows in the table's files.
func (t *Table) SortOrder() Order {
	switch {
	case len(t.Order) > 0:
		return t.Order
	case len(t.Tree) > 0:
		return t.Tree
	case t.Keyed():
		return t.Key
	case t.Time != None && t.Source != None:
		return Order{t.Source, t.Time}
	case t.Time != None:
		return Order{t.Time}
	}
	return Order{SeqColumn}
}

// Windowed reports whether the table's files are windows of time: whether a row's time says where all its versions are.
func (t *Table) Windowed() bool {
	return t.Time != None && (!t.Keyed() || slices.Contains(t.Key, t.Time))
}

// Find returns the number of the named column, or None.
func (t *Table) Find(name string) int {
	name = FoldCase(name)
	return slices.IndexFunc(t.Columns, func(c Column) bool {
		return len(c.Name) == len(name) && FoldCase(c.Name) == name && !c.Dropped
	})
}

// Identifies reports whether a column is in the key or is the source: what even a delete must have.
func (t *Table) Identifies(column int) bool {
	return column == t.Source || slices.Contains(t.Key, column)
}

// Nullable reports whether a stored row may hold NULL in the column.
func (t *Table) Nullable(column int) bool {
	return !t.Columns[column].NotNull && !t.Identifies(column)
}

// QuotedNames returns the names of the numbered columns as an SQL list.
func (t *Table) QuotedNames(columns []int) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = QuoteName(t.Columns[c].Name)
	}
	return strings.Join(names, ", ")
}

// CheckSQL returns a predicate over this table alone as SQL.
func (t *Table) CheckSQL(p Predicate) string {
	return p.SQL(func(r Ref) string { return QuoteName(t.Columns[r.Column].Name) }, Value.SQL)
}

// Validate checks a user's definition.
func (t *Table) Validate() error {
	if err := CheckName("table", t.Name); err != nil {
		return err
	}
	if strings.ContainsAny(t.Name, `./\`) || strings.HasPrefix(t.Name, "_") {
		return fmt.Errorf("table name %q must not start with _ or contain a dot or a slash", t.Name)
	}
	if err := t.validateColumns(); err != nil {
		return err
	}
	for _, column := range slices.Concat(t.Key, t.Order) {
		if c := t.Columns[column]; !c.Type.Ordered() {
			return fmt.Errorf("column %q is %s, which cannot be in a key or an order", c.Name, c.Type)
		}
	}
	sorted := func(columns []int) []int { return slices.Sorted(slices.Values(columns)) }
	switch {
	case t.Source != None && t.Columns[t.Source].Type != Text:
		return fmt.Errorf("the source column %q must be TEXT", t.Columns[t.Source].Name)
	case t.Time != None && t.Columns[t.Time].Type != Timestamp:
		return fmt.Errorf("the time column %q must be TIMESTAMPTZ", t.Columns[t.Time].Name)
	case len(t.Tree) > 0 && (t.Columns[t.Tree[0]].Type != Text || t.Keyed() && !slices.Contains(t.Key, t.Tree[0])):
		return fmt.Errorf("the tree column %q must be TEXT, and in the key if there is one", t.Columns[t.Tree[0]].Name)
	case len(t.Text) > 0 && t.Columns[t.Text[0]].Type != Text:
		return fmt.Errorf("the text column %q must be TEXT", t.Columns[t.Text[0]].Name)
	case t.Source != None && t.Columns[t.Source].Default != nil:
		return fmt.Errorf("the source column %q cannot have a DEFAULT, as a row that names none has its upload's",
			t.Columns[t.Source].Name)
	case t.Sources != "" && t.Source == None:
		return errors.New("the sources option needs a source column")
	case t.UploadWins && !t.Keyed():
		return errors.New("the wins option is for tables with a key")
	case t.LeastRetention() > 0 && t.Time == None:
		return errors.New("the retain option needs the time option, which names the column that says how old a row is")
	case t.Keyed() && len(t.Order) > 0 && !slices.Equal(sorted(t.Key), sorted(t.Order)):
		return fmt.Errorf("the order of a keyed table must list exactly its key: %s", t.QuotedNames(t.Key))
	}
	return nil
}

func (t *Table) validateColumns() error {
	switch visible := len(t.VisibleColumns()); {
	case visible == 0 || visible > MaxColumns:
		return fmt.Errorf("a table has 1 to %d columns, not %d", MaxColumns, visible)
	case len(t.Columns) > MaxColumns:
		return fmt.Errorf("a table has at most %d columns, with those that were dropped; copy it to a new one",
			MaxColumns)
	}
	seen := map[string]bool{}
	for _, c := range t.Visible() {
		if err := CheckName("column", c.Name); err != nil {
			return err
		}
		name := FoldCase(c.Name)
		switch {
		// The engine numbers the rows of a file under the last of these names.
		case name == SeqName, name == OpName, name == DeletedName, name == "file_row_number":
			return fmt.Errorf("column name %q is reserved", c.Name)
		case name == ExtraName && c.Type != JSON:
			return fmt.Errorf("column %s must be JSON", ExtraName)
		case seen[name]:
			return fmt.Errorf("there is already a column %q", c.Name)
		}
		seen[name] = true
	}
	return nil
}

// CheckName checks the name of a table, column, source or stream; what says which.
func CheckName[T string | []byte](what string, name T) error {
	plain := true
	for i := range len(name) {
		plain = plain && ' ' <= name[i] && name[i] <= '~'
	}
	switch {
	case len(name) == 0:
		return fmt.Errorf("a %s name cannot be empty", what)
	case len(name) > MaxNameBytes:
		return fmt.Errorf("a %s name has at most %d bytes, and this one has %d", what, MaxNameBytes, len(name))
	case !plain && (!utf8.ValidString(string(name)) || strings.ContainsFunc(string(name), unicode.IsControl)):
		return fmt.Errorf("%s name %q is not printable UTF-8", what, string(name))
	}
	return nil
}
