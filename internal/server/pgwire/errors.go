package pgwire

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// state is an SQLSTATE.
type state string

const (
	successful           state = "00000"
	warning              state = "01000"
	protocolViolation    state = "08P01"
	notSupported         state = "0A000"
	badValue             state = "22023"
	badText              state = "22P02"
	badCopyFormat        state = "22P04"
	untranslatable       state = "22P05"
	activeTransaction    state = "25001"
	readOnlyTransaction  state = "25006"
	noTransaction        state = "25P01"
	failedTransaction    state = "25P02"
	noStatement          state = "26000"
	invalidAuthorization state = "28000"
	invalidPassword      state = "28P01"
	noCursor             state = "34000"
	noSavepoint          state = "3B001"
	syntaxError          state = "42601"
	noColumn             state = "42703"
	noObject             state = "42704"
	noTable              state = "42P01"
	duplicateCursor      state = "42P03"
	duplicateStatement   state = "42P05"
	tooManyConnections   state = "53300"
	noResources          state = "53000"
	limitExceeded        state = "54000"
	fixedSetting         state = "55P02"
	cancelled            state = "57014"
	shutdown             state = "57P01"
	internalError        state = "XX000"
)

// pgError is an error as a client gets it.
type pgError struct {
	state                    state
	message, detail, routine string
}

func errorf(s state, format string, args ...any) error {
	return &pgError{state: s, message: fmt.Sprintf(format, args...)}
}

func (e *pgError) Error() string { return e.message }

// Code keeps the error from being taken for a fault of the server.
func (e *pgError) Code() refusal.Code { return refusal.BadRequest }

// response escapes what a terminal would obey: psql prints a message as it comes.
func (e *pgError) response(severity string) *pgproto3.ErrorResponse {
	return &pgproto3.ErrorResponse{
		Severity: severity, SeverityUnlocalized: severity, Code: string(e.state),
		Message: terminal.EscapeLines(e.message), Detail: terminal.EscapeLines(e.detail), Routine: e.routine,
	}
}

var (
	errCancelled = errorf(cancelled, "canceling statement due to user request")
	errShutdown  = errorf(shutdown, "the server is shutting down")
	errRevoked   = errorf(invalidAuthorization, "%s", db.ErrRevoked)
	errLeft      = errorf(cancelled, "the client has left")
	errFailed    = errorf(failedTransaction, "the transaction has failed, and takes nothing more until ROLLBACK")
	// Drivers prepare a statement again if they get these words, which are PostgreSQL's.
	errChanged = &pgError{
		state: notSupported, message: "cached plan must not change result type", routine: "RevalidateCachedQuery",
	}
)

// rewordings take out of a message what is about the translation or the engine, neither of which the client has seen.
var rewordings = []struct {
	words *regexp.Regexp
	with  string
}{
	{regexp.MustCompile(`(?s)Division by zero in expression.*`), "division by zero"},
	{regexp.MustCompile(`(?s)^CHECK: (functions such as|expected a comparison).*`),
		"a CHECK has no functions or arithmetic, only comparisons, IN, LIKE, BETWEEN, IS NULL, AND, OR and NOT"},
	{regexp.MustCompile(`(?s)\s*Use "SET .*| when casting from source column .*`), ""},
	{regexp.MustCompile(`(?m)^(Did you mean|Candidate|\t).*hitherto_pg_.*\n?`), ""},
	{regexp.MustCompile(`"?hitherto_pg_\w*"?(\(.*\))?`), "…"},
	{
		regexp.MustCompile(`^(in recency\(\): )?(Binder|Catalog|Conversion|Invalid Input|Out of Range|Parser) Error: `),
		"$1",
	},
}

var directories = regexp.MustCompile(`/[^\s"':]+/`)

// describe returns an error as a client sees it.
// The engine's excerpt of the SQL stays only if it is of what the client sent.
func describe(err error, sql string) *pgError {
	if e, ok := errors.AsType[*pgError](err); ok {
		return e
	}
	code := refusal.CodeOf(err)
	raised, isRaised := errors.AsType[*pgfunc.Error](err)
	if isRaised && code != refusal.BadRow {
		return &pgError{state: state(raised.State), message: err.Error()}
	}
	message, excerpt, _ := strings.Cut(err.Error(), "\n\nLINE ")
	e := &pgError{state: cmp.Or(state(refusal.StateOf(err)), internalError), message: message}
	line, _, _ := strings.Cut(excerpt, "\n")
	_, line, _ = strings.Cut(line, ": ")
	if line != "" && strings.Contains(sql, strings.Trim(line, ".")) {
		e.detail = "\nLINE " + excerpt
	}
	for _, r := range rewordings {
		if code == refusal.BadSQL {
			e.message = r.words.ReplaceAllString(e.message, r.with)
		}
	}
	if code == refusal.Internal || code == refusal.Unavailable || code == refusal.Overloaded {
		e.message = directories.ReplaceAllString(message, "")
	}
	return e
}
