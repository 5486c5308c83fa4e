package engine

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// classify gives one of the engine's messages its kind, and takes the server's paths out of it.
func classify(message string, config Config) error {
	for _, dir := range append([]string{config.scratchPath()}, config.ReadDirs...) {
		message = strings.ReplaceAll(message, dir+"/", "")
	}
	class, rest, _ := strings.Cut(message, " Error: ")
	if strings.HasPrefix(rest, protocol.UnreadRows) {
		return errors.New(rest)
	}
	if raised := pgfunc.Spelled(rest); raised != nil {
		raised.Message, _, _ = strings.Cut(raised.Message, "\n\nLINE ")
		return refusal.Errorf(refusal.BadSQL, "%w", raised)
	}
	switch class {
	case "Out of Memory":
		return config.errMemory()
	case "IO", "INTERNAL", "FATAL":
		message, _, _ = strings.Cut(message, "\n")
		return fmt.Errorf("SQL engine: %s", message)
	}
	rest, _, _ = strings.Cut(rest, "\n\nLINE ")
	return refusal.Errorf(kindOf(class+": "+rest), "%w", fault{class, strings.TrimSpace(message)})
}

// fault is one that the engine has found in a query, with its own name for that class of them.
type fault struct{ class, message string }

func (f fault) Error() string { return f.message }

// Unbound reports whether the engine has refused a query before it read any row.
func Unbound(err error) bool {
	f, _ := errors.AsType[fault](err)
	return slices.Contains([]string{"Binder", "Catalog", "Parser", "Not implemented"}, f.class)
}

// messageKinds go by the engine's words, as it gives nothing else. The first that matches counts.
// Those of the classes that quote a user's values come first, and look only at the start.
var messageKinds = []struct {
	words *regexp.Regexp
	kind  refusal.Kind
}{
	{regexp.MustCompile(`^[\w ]+: (?i:division by zero)`), refusal.DivisionByZero},
	{regexp.MustCompile(`^[\w ]+: More than one row returned`), refusal.TooManyRows},
	{regexp.MustCompile(`^Out of Range:|^(Conversion|Invalid Input): [^'"]*out of range for`), refusal.OutOfRange},
	{regexp.MustCompile(`^Conversion:`), refusal.BadCast},
	{regexp.MustCompile(`^Invalid Input:`), refusal.BadArgument},
	{regexp.MustCompile(`Referenced table`), refusal.NoTable},
	{regexp.MustCompile(`Referenced column|not have a column`), refusal.NoColumn},
	{regexp.MustCompile(`Function with name|No function matches|Cannot compare`), refusal.NoFunction},
	{regexp.MustCompile(`Type with name`), refusal.NoType},
	{regexp.MustCompile(`Ambiguous reference`), refusal.AmbiguousColumn},
	{
		regexp.MustCompile(`appear in the GROUP BY|cannot contain aggregates|calls cannot be nested`),
		refusal.BadGrouping,
	},
	{regexp.MustCompile(`not supported`), refusal.Unsupported},
	{regexp.MustCompile(`syntax error|expected `), refusal.Syntax},
}

func kindOf(message string) refusal.Kind {
	for _, k := range messageKinds {
		if k.words.MatchString(message) {
			return k.kind
		}
	}
	return refusal.BadSQL
}
