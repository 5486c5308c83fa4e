package load

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The order of a log's lines places an hour that the clocks repeat, so it has to be known across rotations too.

// rotatedName matches app.log.1 and app-2006-03-15.log, but not the logs of machines such as web1.log and 10.0.0.1.
var rotatedName = regexp.MustCompile(`^(.*\pL)(?:\.(\d{1,3})|[-._](\d{4}-?\d\d-?\d\d[-\d]*)(\.\pL+)?)$`)

// rotation is a file's place in its log. The file that is still written has the number 0 and no date.
type rotation struct {
	log, date string
	number    int
}

func rotationOf(path string) rotation {
	path = strings.TrimSuffix(strings.TrimSuffix(filepath.Clean(path), ".gz"), ".zst")
	parts := rotatedName.FindStringSubmatch(path)
	switch {
	case parts == nil:
		return rotation{log: path}
	case parts[2] == "":
		return rotation{log: parts[1] + parts[4], date: parts[3], number: 1}
	}
	number, _ := strconv.Atoi(parts[2]) // it is digits
	return rotation{log: parts[1], number: number + 1}
}

// isSequence reports whether the files are logs of events. In a table with a key, their order is the user's to choose.
func (l *loader) isSequence() bool { return l.Dialect != nil && !l.tables[0].Keyed() }

// orderRotations puts the files of each log together, from the oldest.
func (l *loader) orderRotations() {
	if !l.isSequence() {
		return
	}
	places, logs := map[*file]rotation{}, map[string]int{}
	for i, f := range slices.Backward(l.files) {
		places[f] = rotationOf(f.name)
		logs[places[f].log] = i
	}
	slices.SortStableFunc(l.files, func(f, g *file) int {
		a, b := places[f], places[g]
		return cmp.Or(logs[a.log]-logs[b.log], b.number-a.number, strings.Compare(a.date, b.date))
	})
	for i, f := range l.files {
		if i > 0 && places[f].log == places[l.files[i-1]].log && places[f] != places[l.files[i-1]] {
			f.older = l.files[i-1]
		}
	}
}

// timeBefore returns the last time that is known to precede a file, from this load or an earlier one, or the zero time.
func (l *loader) timeBefore(f *file) (before time.Time) {
	switch p := f.past; {
	case !l.isSequence():
	case slices.ContainsFunc(p.copies, func(c copyStream) bool { return c.name == p.named.name }):
		before = p.named.state.Follows
	case p.copies[0].batch > 0:
		before = p.copies[0].state.Follows
	default:
		before = p.named.state.Last // its path has a new file
	}
	if f.older == nil {
		return before
	}
	return slices.MaxFunc([]time.Time{before, cmp.Or(f.older.lastTime, f.older.follows)}, time.Time.Compare)
}
