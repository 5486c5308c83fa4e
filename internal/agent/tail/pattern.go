package tail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

// pattern is a glob, taken apart.
type pattern struct {
	// root is the directory before the first wildcard.
	// The segments below it lead to the directories in which last matches files.
	root     string
	segments []string
	last     string
	excluded func(path string) bool
}

// CheckPattern returns what is wrong with a glob, or nil.
func CheckPattern(glob string) error {
	_, err := parsePattern(glob, nil)
	return err
}

func parsePattern(glob string, excluded func(string) bool) (pattern, error) {
	if excluded == nil {
		excluded = func(string) bool { return false }
	}
	root, rest := doublestar.SplitPattern(filepath.ToSlash(glob))
	segments := strings.Split(rest, "/")
	for _, segment := range segments {
		if segment == "" || !doublestar.ValidatePattern(segment) {
			return pattern{}, fmt.Errorf("%q is not a pattern such as /var/log/*.log", glob)
		}
	}
	if segments[len(segments)-1] == "**" {
		segments = append(segments, "*")
	}
	return pattern{filepath.FromSlash(root), segments[:len(segments)-1], segments[len(segments)-1], excluded}, nil
}

var (
	escaper = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", "{", "[{]", "}", "[}]")
	// unwild drops what escaper has made.
	unwild = strings.NewReplacer("[*]", "", "[?]", "", "[[]", "", "[{]", "", "[}]", "")
)

// Escape returns a glob that matches just a path. It needs no backslash, which on Windows parts directories.
func Escape(path string) string { return escaper.Replace(path) }

func hasWildcard(segment string) bool { return strings.ContainsAny(segment, `*?[{\`) }

// literal reports whether the pattern names one file.
func (p pattern) literal() bool {
	return !hasWildcard(unwild.Replace(strings.Join(p.segments, "/") + "/" + p.last))
}

// matchName follows the shell, in which a wildcard passes over hidden files such as an editor's.
func matchName(segment, base string) bool {
	return (base[0] != '.' || segment[0] == '.') && doublestar.MatchUnvalidated(segment, base)
}

// matches reports whether the pattern takes a path, whether or not there is such a file.
func (p pattern) matches(path string) bool {
	below, err := filepath.Rel(p.root, path)
	glob := strings.TrimPrefix(strings.Join(p.segments, "/")+"/"+p.last, "/")
	return err == nil && filepath.IsLocal(below) && doublestar.MatchUnvalidated(glob, filepath.ToSlash(below))
}

// gone reports whether an error only says that a path leads nowhere.
func gone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// directoryError names the directory in place of the system call.
func directoryError(dir string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot look for files in %s: %w", dir, err)
}

// dirs calls visit with each directory below dir to which the segments lead.
func (p pattern) dirs(dir string, segments []string, visit func(dir string), fail func(error)) {
	if len(segments) == 0 {
		visit(dir)
		return
	}
	// A directory can let a known name through, and yet not be listed.
	if !hasWildcard(segments[0]) {
		if path := filepath.Join(dir, segments[0]); !p.excluded(path) {
			p.dirs(path, segments[1:], visit, fail)
		}
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil && (dir == p.root || !gone(err)) {
		fail(directoryError(dir, err))
	}
	if segments[0] == "**" && err == nil {
		p.dirs(dir, segments[1:], visit, fail)
	}
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case entry.Type().IsRegular(), !matchName(segments[0], entry.Name()), p.excluded(path):
		case segments[0] != "**":
			p.dirs(path, segments[1:], visit, fail)
		case entry.IsDir(): // ** follows no links, which could lead round for ever
			p.dirs(path, segments, visit, fail)
		}
	}
}
