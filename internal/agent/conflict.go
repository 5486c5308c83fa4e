package agent

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// conflict returns why two inputs cannot both be run, or nil.
func (in *input) conflict(other *input) error {
	keyed := len(in.rows.Key)+len(other.rows.Key) > 0 || in.kind == scanKind || other.kind == scanKind
	switch {
	case !in.sharesTable(other):
	case in.key() == other.key():
		return &SettingError{in.kind, errors.New("another input has the same, for the same table")}
	case in.kind == scanKind && other.kind == scanKind && overlap(in.target(), other.target()):
		return &SettingError{in.kind, fmt.Errorf("it overlaps %s, for the same table", other.target())}
	case keyed && (in.wouldDeleteRowsOf(other) || other.wouldDeleteRowsOf(in)):
		return &SettingError{in.kind, errSharedKeys}
	}
	return nil
}

var errSharedKeys = errors.New("a command would delete the rows of another input of its keyed table; " +
	"use set to give them different values in a key column")

// wouldDeleteRowsOf reports whether in is a command that cannot tell its rows from another input's, if their table has a key.
func (in *input) wouldDeleteRowsOf(other *input) bool {
	if in.kind != execKind || in.key() == other.key() || !in.sharesTable(other) {
		return false
	}
	theirs := other.rows.Settings(other.target())
	return !slices.ContainsFunc(in.rows.Settings(in.target()), func(own ingest.Setting) bool {
		return slices.ContainsFunc(theirs, func(s ingest.Setting) bool {
			return schema.Fold(s.Column) == schema.Fold(own.Column) && s.Value != own.Value
		})
	})
}

// overlap reports whether one directory is within the other, as they are written or as links lead to them.
func overlap(a, b string) bool {
	within := func(inner, outer string) bool {
		below, err := filepath.Rel(outer, inner)
		return err == nil && filepath.IsLocal(below)
	}
	realA, errA := filepath.EvalSymlinks(a)
	realB, errB := filepath.EvalSymlinks(b)
	return within(a, b) || within(b, a) || errA == nil && errB == nil && (within(realA, realB) || within(realB, realA))
}
