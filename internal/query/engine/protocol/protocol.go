// Package protocol has what the server and its engine process say to each other.
// Both are one binary, so it has no version.
//
// The process reads its Setup from stdin. For each connection the server passes it a socket, on which
// it sends requests, one at a time, and gets replies.
// What the server has lent, the process fetches by calls of its own.
package protocol

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Flag is the only argument of an engine process.
const Flag = "--engine"

// The descriptors that it starts with.
const (
	// ControlFD brings the sockets. When that ends, so does the process.
	ControlFD = 3 + iota
	// LoansFD takes its calls.
	LoansFD
	// ScratchFD is the directory that it spills into.
	ScratchFD
)

// Its exit statuses, other than those of a crash.
const (
	// ExitFailed comes with a message on stderr.
	ExitFailed = 1
	// ExitAtCap means that it has reached its cap of memory.
	ExitAtCap = 3
)

// Setup configures the process.
type Setup struct {
	// MemoryBytes is what DuckDB keeps within by spilling, and CapBytes where the process ends.
	MemoryBytes, CapBytes int64
	// ForgetEvery is how often it drops the footers of the files that it has not read lately.
	ForgetEvery time.Duration
	// SQL is run once, before any request.
	SQL string
}

// Op is a kind of request.
type Op uint8

// The kinds.
const (
	// Exec runs statements that have no answer.
	Exec Op = iota
	// Prepare describes a query.
	Prepare
	// Query runs one. It has a reply for each page of rows, and then the last.
	Query
	// Stop has the query before it come to its last reply soon. It has none itself.
	Stop
)

// Request asks something of a connection.
type Request struct {
	Op     Op
	SQL    string
	Params []schema.Value
	// Masks has those that the connection is to have from now on, by their slots.
	Masks map[int64]Mask
	// Turns is the loan that a query must ask for its turns, or 0.
	Turns int64
	// Kept, unless it is "", is the name under which the connection keeps the query prepared.
	Kept string
}

// Mask is the bytes of a bitset.Set of the rows to leave out of a file.
type Mask []byte

// The engine would fill a vector for each constant argument, so the one argument of
// MaskFunction has a connection's number, then a slot in so many bits, and then a row.
const (
	MaskFunction = "hitherto_unmasked"
	SlotBits     = 20
	RowBits      = 32
)

// Reply answers a request. The first on a connection answers none, and has only its Number.
type Reply struct {
	Number int64
	// Columns and Forms are in the first reply to a Query, and all but Forms in that to a Prepare.
	Columns    []Column
	Forms      []Form
	Params     int
	ParamTypes []schema.Type
	// Page describes the vectors that follow.
	Page []Lengths
	Last bool
	// Failure is DuckDB's message.
	Failure string
}

// Column describes a column of an answer.
type Column struct{ Name, Type string }

// RowsFunction reads a rowset that the server has lent. Its argument is a Rowset, as JSON.
const RowsFunction = "hitherto_rows"

// UnreadRows starts the failure of a query whose rowset the server could not read.
const UnreadRows = "cannot read stored rows: "

// Rowset describes a lent one, which has at most MaxLen rows.
type Rowset struct {
	Loan    int64
	MaxLen  int
	Columns []schema.Column
}

// The calls that the process can make.
const (
	// ReadCall takes a Place, and gives a Fetched.
	ReadCall = "Loans.Read"
	// TurnCall takes a loan, and returns when its query may go on.
	TurnCall = "Loans.Turn"
)

// MaxReads is how many ReadCalls may be under way. A query can start thousands of scans at once,
// and the server holds a page for each call until it has been sent.
const MaxReads = 8

// Place is a row of a lent rowset, and the columns that are wanted from there on.
type Place struct {
	Loan    int64
	Row     int
	Columns []int
}

// PageRows is the most that a Fetched has, which is the size of DuckDB's vectors.
const PageRows = 2048

// Fetched has the rows from a place up to End.
type Fetched struct {
	Page Page
	End  int
	Last bool
}
