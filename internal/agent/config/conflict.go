package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// conflict returns why two inputs cannot both be run, or nil.
func (in *Input) conflict(other *Input) error {
	keyed := len(in.Rows.Key)+len(other.Rows.Key) > 0 || in.Kind == Scan || other.Kind == Scan
	switch {
	case in.Table() != other.Table():
	case in.Key() == other.Key():
		return &SettingError{in.Kind, errors.New("another input has the same, for the same table")}
	case in.Kind == Scan && other.Kind == Scan && overlap(in.Target(), other.Target()):
		return &SettingError{in.Kind, fmt.Errorf("it overlaps %s, for the same table", other.Target())}
	case keyed && (in.WouldDeleteRowsOf(other) || other.WouldDeleteRowsOf(in)):
		return &SettingError{in.Kind, ErrSharedKeys}
	}
	return nil
}

// ErrSharedKeys is for two inputs of which WouldDeleteRowsOf is true.
var ErrSharedKeys = errors.New("a command would delete the rows of another input of its keyed table; " +
	"use set to give them different values in a key column")

// WouldDeleteRowsOf reports whether in is a command that cannot tell its rows from another input's,
// if their table has a key.
func (in *Input) WouldDeleteRowsOf(other *Input) bool {
	return in.Kind == Exec && in.mayShareKeys(other)
}

func (in *Input) mayShareKeys(other *Input) bool {
	if in.Key() == other.Key() || in.Table() != other.Table() {
		return false
	}
	theirs := other.Rows.Settings(other.Target())
	return !slices.ContainsFunc(in.Rows.Settings(in.Target()), func(own ingest.Setting) bool {
		return slices.ContainsFunc(theirs, func(s ingest.Setting) bool {
			return schema.FoldCase(s.Column) == schema.FoldCase(own.Column) && s.Value != own.Value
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
