package tail

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// file is one that a pattern matches, or that rotation may have made from such a file.
// Those that have one home are a family.
type file struct {
	// name is as the user would write it. home and path lead through no link.
	name, home, path name
	rule             *rule
	naming           naming
	matched          bool
	id               fileinfo.ID
	info             fs.FileInfo

	// content is opened when it is needed, and cursor is set once the file is known.
	// adopted is set if that cursor is new.
	content *content
	cursor  *cursor
	adopted bool
}

func (f *file) packedName() bool { return unpackedName(string(f.path)) != string(f.path) }

// way is how a rule comes to a file or directory. The zero way is none.
type way struct {
	rule *rule
	name name
}

// orEarlier returns the way whose rule comes first.
func (w way) orEarlier(other way) way {
	if w.rule == nil || other.rule != nil && other.rule.rank < w.rule.rank {
		return other
	}
	return w
}

// mayStandApart reports whether a file that w leads to may be a log of its own,
// although its name is like a rotation of another.
func (w way) mayStandApart(home way, how naming) bool {
	if w.rule == nil || w.rule.Foreign != home.rule.Foreign {
		return false
	}
	return how == numberInside || w.rule != home.rule
}

// directory is one that may hold files to follow.
type directory struct {
	// ways has its path as each pattern leads to it, in the order of the rules.
	// There is none if only a link or a position does.
	ways []way
	// homes has the files in it that are known to be written to, or to have been.
	homes   map[string]way
	entries []fs.DirEntry
	// err is why it could not be listed, until that has been told.
	err error
	// all has every file in it. It is filled only for a search.
	all map[fileinfo.ID]fs.FileInfo
}

// listing is one look at the directories.
type listing struct {
	dirs  map[string]*directory
	files []*file
	byID  map[fileinfo.ID]*file
	// foreign has the homes of the families that are left to another Tailer.
	foreign  map[name]bool
	matched  map[*rule]bool
	missing  []*rule
	problems []error
	// moving has the homes of the families in which a rotation was seen to be under way.
	moving map[name]bool
}

func list(rules []*rule, cursors []*cursor) *listing {
	l := &listing{
		dirs: map[string]*directory{}, foreign: map[name]bool{}, matched: map[*rule]bool{}, moving: map[name]bool{},
	}
	for _, r := range rules {
		l.addRule(r)
	}
	for _, c := range cursors {
		l.addHome(string(c.home()), way{c.rule, c.Name})
	}
	for _, path := range slices.Sorted(maps.Keys(l.dirs)) {
		l.addFiles(path, l.dirs[path])
	}
	l.index()
	return l
}

func (l *listing) addRule(r *rule) {
	before := len(l.problems)
	r.dirs(r.root, r.segments, func(written string) { l.addMatching(r, written) }, l.fail)
	switch {
	case r.Foreign:
		l.problems = l.problems[:before]
	case r.literal() && !l.matched[r] && len(l.problems) == before:
		l.missing = append(l.missing, r)
	}
}

// index keeps one name for each file.
func (l *listing) index() {
	l.byID = make(map[fileinfo.ID]*file, len(l.files))
	for _, f := range l.files {
		other := l.byID[f.id]
		if other == nil || f.precedes(other) {
			l.byID[f.id] = f
		}
	}
	for _, f := range l.files {
		if f.naming == unrotated && l.byID[f.id].rule.Foreign {
			l.foreign[f.home] = true
		}
	}
	maps.DeleteFunc(l.byID, func(_ fileinfo.ID, f *file) bool { return f.rule.Foreign })
	l.files = slices.DeleteFunc(l.files, func(f *file) bool { return l.byID[f.id] != f })
}

// precedes reports whether f is the better of two names for one file.
func (f *file) precedes(other *file) bool {
	return cmp.Or(compareBools(f.naming != unrotated, other.naming != unrotated),
		cmp.Compare(f.rule.rank, other.rule.rank)) < 0
}

func (l *listing) fail(err error) { l.problems = append(l.problems, err) }

// dir returns a directory to which a rule has led.
func (l *listing) dir(path string, r *rule) *directory {
	d := l.dirs[path]
	if d == nil {
		d = &directory{homes: map[string]way{}}
		beforeCall()
		d.entries, d.err = os.ReadDir(path)
		l.dirs[path] = d
	}
	if d.err != nil && !r.Foreign && (path == r.root || !gone(d.err)) {
		l.fail(directoryError(path, d.err))
		d.err = nil
	}
	return d
}

func (l *listing) addHome(path string, w way) {
	dir, base := filepath.Split(path)
	if d := l.dir(filepath.Clean(dir), w.rule); d.homes[base].rule == nil {
		d.homes[base] = w
	}
}

// addMatching takes in a directory to which a pattern leads.
func (l *listing) addMatching(r *rule, written string) {
	path, err := filepath.EvalSymlinks(written)
	if err != nil {
		if written == r.root || !gone(err) {
			l.fail(directoryError(written, err))
		}
		return
	}
	d, here := l.dir(path, r), way{r, name(written)}
	d.ways = append(d.ways, here)
	for _, entry := range d.entries {
		if entry.Type().IsRegular() && l.matched[r] || !here.takes(entry.Name()) {
			continue
		}
		if l.matched[r] = true; entry.Type().IsRegular() {
			continue
		}
		// A link's target is rotated beside the target.
		link := filepath.Join(written, entry.Name())
		target, err := regularTarget(link)
		switch _, irregular := err.(irregularError); { //nolint:errorlint // it is not wrapped
		case err == nil:
			l.addHome(target, way{r, name(link)})
		case r.literal() || !irregular && !gone(err):
			l.fail(err)
		}
	}
}

type irregularError string

func (e irregularError) Error() string { return string(e) + " is not a regular file" }

func regularTarget(link string) (string, error) {
	if info, err := os.Stat(link); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", irregularError(link)
	}
	return filepath.EvalSymlinks(link)
}

// takes reports whether the pattern matches a name in the directory that w leads to.
func (w way) takes(base string) bool {
	return matchName(w.rule.last, base) && !w.rule.excluded(string(w.name)+string(filepath.Separator)+base)
}

// match returns the way to a name in the directory, by the first pattern that matches it.
func (d *directory) match(base string) way {
	for _, w := range d.ways {
		if w.takes(base) {
			return way{w.rule, name(filepath.Join(string(w.name), base))}
		}
	}
	return way{}
}

func (l *listing) addFiles(dir string, d *directory) {
	exists := func(base string) bool {
		_, found := slices.BinarySearchFunc(d.entries, base, func(e fs.DirEntry, base string) int {
			return strings.Compare(e.Name(), base)
		})
		return found
	}
	for _, entry := range d.entries {
		base := entry.Name()
		if !entry.Type().IsRegular() {
			continue
		}
		own := d.match(base)
		f := file{matched: own.rule != nil}
		// Names such as job.1 and job.2 are rotated ones only if there is a job.
		home, how := rotatedFrom(base, func(home string) bool {
			return d.homes[home].rule != nil || d.match(home).rule != nil && (!f.matched || exists(home))
		})
		w := d.homes[home].orEarlier(own)
		if how != unrotated {
			w = d.homes[home].orEarlier(d.match(home))
		}
		if w.rule == nil {
			continue
		}
		f.path, f.naming = name(filepath.Join(dir, base)), how
		if f.home = f.path; how != unrotated {
			f.home = name(filepath.Join(dir, home))
		}
		if how != unrotated && own.mayStandApart(w, how) {
			w = own
		}
		f.rule, f.name = w.rule, w.name
		l.addFile(f)
	}
}

// root returns the home that a family would have, if every name that a pattern matches were there.
func (l *listing) root(home name) name {
	dir, base := filepath.Split(string(home))
	d := l.dirs[filepath.Clean(dir)]
	root, _ := rotatedFrom(base, func(home string) bool { return d != nil && d.match(home).rule != nil })
	return name(dir + root)
}

// numbered reports whether a file has a name such as app.log.1, which rotation hands from one file to the next.
func (l *listing) numbered(f *file) bool {
	n, _ := age(f.path, l.root(f.home))
	return n > 0
}

func (l *listing) addFile(f file) {
	var err error
	beforeCall()
	if f.info, err = os.Lstat(string(f.path)); err == nil {
		f.id, err = fileinfo.IDOf(string(f.path), f.info)
	}
	switch {
	case gone(err):
		l.moving[f.home] = true
	case err != nil && f.rule.Foreign:
	case err != nil:
		l.fail(err)
	case f.info.Mode().IsRegular():
		l.files = append(l.files, &f)
	}
}

// touchedSince reports whether a name may have been added to a directory, or removed, since an instant.
// It allows for file systems that keep times in steps of two seconds.
func (l *listing) touchedSince(at time.Time) bool {
	for path := range l.dirs {
		info, err := os.Stat(path)
		if err == nil && info.ModTime().After(at.Add(-2*time.Second)) {
			return true
		}
	}
	return false
}

// compare notes the families whose rotated files are not as they are in a later listing.
// New files that are written to do not matter.
func (l *listing) compare(later *listing) {
	maps.Copy(l.moving, later.moving)
	rotated := map[name]*file{}
	for _, f := range later.files {
		if f.naming != unrotated {
			rotated[f.path] = f
		} else if l.byID[f.id] == nil && later.numbered(f) {
			l.moving[f.home] = true // with no app.log beside them, app.log.1 may still have become app.log.2
		}
	}
	for _, f := range l.files {
		now := rotated[f.path]
		delete(rotated, f.path)
		switch {
		case f.naming == unrotated && now == nil:
		// It was listed in the moment when its original was not there.
		case f.naming == unrotated:
			l.moving[f.home] = true
		// A copy that is still growing may be complete, and its original truncated, before it is looked at.
		case now == nil, now.id != f.id, f.cursor == nil && !f.packedName() && now.info.Size() != f.info.Size():
			l.moving[f.home] = true
		}
	}
	for _, f := range rotated {
		l.moving[f.home] = true
	}
}

// search looks for a file that was renamed within its directory, to a name of no meaning.
func (l *listing) search(c *cursor) *file {
	dir := filepath.Dir(string(c.path()))
	d := l.dir(dir, c.rule)
	if d.all == nil {
		d.all = map[fileinfo.ID]fs.FileInfo{}
		for _, entry := range d.entries {
			beforeCall()
			info, err := entry.Info()
			if err == nil && info.Mode().IsRegular() {
				if id, err := fileinfo.IDOf(filepath.Join(dir, entry.Name()), info); err == nil {
					d.all[id] = info
				}
			}
		}
	}
	info := d.all[c.id()]
	if info == nil {
		return nil
	}
	return &file{
		rule: c.rule, name: c.Name, home: c.home(), path: name(filepath.Join(dir, info.Name())), naming: rotatedName,
		id: c.id(), info: info,
	}
}
