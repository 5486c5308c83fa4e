package scan

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// exclusions are globs for names, and for paths below the root.
type exclusions struct{ names, paths []string }

// CheckExclusions returns what is wrong with Options.Exclude, or nil.
func CheckExclusions(globs []string) error {
	_, err := parseExclusions(globs)
	return err
}

// parseExclusions refuses globs that would not match what their author meant.
func parseExclusions(globs []string) (exclusions, error) {
	var x exclusions
	for _, given := range globs {
		glob := strings.TrimSuffix(filepath.ToSlash(given), "/")
		_, err := path.Match(glob, "")
		switch {
		case err != nil, glob == "":
			return x, fmt.Errorf("%q is not a glob", given)
		case path.IsAbs(glob), filepath.IsAbs(given):
			return x, fmt.Errorf("%q is absolute; give a name, or a path below the scanned directory", given)
		case strings.Contains(glob, "**"):
			return x, fmt.Errorf("%q needs no **: a name matches at any depth, and a directory takes all below it",
				given)
		case strings.Contains(glob, "/"):
			x.paths = append(x.paths, path.Clean(glob))
		default:
			x.names = append(x.names, glob)
		}
	}
	return x, nil
}

// match reports whether a path below the root is left out.
func (x exclusions) match(below string) bool {
	return matchAny(x.names, path.Base(below)) || matchAny(x.paths, below)
}

func matchAny(globs []string, text string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, text) // it was checked
		return matched
	})
}
