package refusal

import "errors"

// Kind is what went wrong: a Code, or one of the finer kinds that PostgreSQL's clients tell apart.
type Kind interface {
	Code() Code
	// state returns its SQLSTATE.
	state() string
}

// Code makes a code the most general of its kinds.
func (c Code) Code() Code    { return c }
func (c Code) state() string { return states[c] }

// states lacks the codes that no statement can get.
var states = map[Code]string{
	BadRequest: "22023", BadRow: "22P02", BadSQL: "42000", NotFound: "42P01", Forbidden: "0A000", Denied: "42501",
	Exists: "42P07", Incomplete: "55000", TooLarge: "54000", Timeout: "57014", OutOfMemory: "53200",
	Overloaded: "53000", Unavailable: "58000", Conflict: "40001", InTransaction: "25001", Lapsed: "72000",
	Gone: "72000",
}

type finer struct {
	code     Code
	sqlState string
}

func (f finer) Code() Code    { return f.code }
func (f finer) state() string { return f.sqlState }

// The finer kinds, each with its code and its SQLSTATE.
var (
	Redefined Kind = finer{Unavailable, "40001"}
	// InDoubt is for a commit that may have taken effect.
	InDoubt Kind = finer{Unavailable, "08007"}

	FailedCheck  Kind = finer{BadRow, "23514"}
	MissingValue Kind = finer{BadRow, "23502"}
	UnknownField Kind = finer{BadRow, "42703"}
	BadCopy      Kind = finer{BadRow, "22P04"}

	Syntax             Kind = finer{BadSQL, "42601"}
	Unsupported        Kind = finer{BadSQL, "0A000"}
	NoTable            Kind = finer{BadSQL, "42P01"}
	NoColumn           Kind = finer{BadSQL, "42703"}
	NoFunction         Kind = finer{BadSQL, "42883"}
	NoType             Kind = finer{BadSQL, "42704"}
	NoKey              Kind = finer{BadSQL, "42P10"}
	NameTaken          Kind = finer{BadSQL, "42P07"}
	AmbiguousColumn    Kind = finer{BadSQL, "42702"}
	BadGrouping        Kind = finer{BadSQL, "42803"}
	TooManyRows        Kind = finer{BadSQL, "21000"}
	DivisionByZero     Kind = finer{BadSQL, "22012"}
	OutOfRange         Kind = finer{BadSQL, "22003"}
	BadCast            Kind = finer{BadSQL, "22P02"}
	BadArgument        Kind = finer{BadSQL, "22023"}
	DependedOn         Kind = finer{BadSQL, "2BP01"}
	WrongKind          Kind = finer{BadSQL, "42809"}
	DuplicateColumn    Kind = finer{BadSQL, "42701"}
	DuplicateKey       Kind = finer{BadSQL, "23505"}
	UnsatisfiedNotNull Kind = finer{BadSQL, "23502"}
	UnsatisfiedCheck   Kind = finer{BadSQL, "23514"}
)

// StateOf returns the SQLSTATE of a refusal, or "". To wrap one with the same code keeps its finer kind.
func StateOf(err error) string {
	code := CodeOf(err)
	for e, ok := errors.AsType[coded](err); ok; e, ok = errors.AsType[coded](e.error) {
		if e.Kind != code && e.Code() == code {
			return e.state()
		}
	}
	return code.state()
}
