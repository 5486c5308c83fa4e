package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// classify gives one of the engine's messages its kind, and takes the server's paths out of it.
func classify(message string, config Config) error {
	for _, dir := range append([]string{config.SpillDir}, config.ReadDirs...) {
		message = strings.ReplaceAll(message, dir+"/", "")
	}
	kind, rest, _ := strings.Cut(message, " Error: ")
	if strings.HasPrefix(rest, unreadRows) {
		return errors.New(rest)
	}
	if raised := pgfunc.Spelled(rest); raised != nil {
		raised.Message, _, _ = strings.Cut(raised.Message, "\n\nLINE ")
		return refusal.Errorf(refusal.BadSQL, "%w", raised)
	}
	switch kind {
	case "Out of Memory":
		return refusal.Errorf(refusal.OutOfMemory,
			"the query needs more than the %d MiB that all queries share; narrow it, or raise the server's --query-memory", config.MemoryBytes>>20)
	case "IO", "INTERNAL", "FATAL":
		message, _, _ = strings.Cut(message, "\n")
		return fmt.Errorf("SQL engine: %s", message)
	}
	return refusal.Errorf(refusal.BadSQL, "%s", strings.TrimSpace(message))
}
