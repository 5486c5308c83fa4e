// Package repository keeps many backups of a database in a directory or a bucket, with one copy of each table file.
//
// A backup is three things, which are stored in this order: a list of its table files, those of them that are new, and
// an archive with all the rest. So one that was broken off is never restored, and its files go when its list does.
package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	tablesPrefix, backupsPrefix = "tables/", "backups/"
	listSuffix, archiveSuffix   = ".json", ".tar"
	timeLayout                  = "20060102T150405.000000Z"
)

// Repository is one that is open. Close it.
type Repository struct{ objects }

// Entry names a backup.
type Entry struct {
	Taken time.Time
	Seq   schema.Seq
}

func (e Entry) object(suffix string) string {
	return fmt.Sprintf("%s%s-%d%s", backupsPrefix, e.Taken.UTC().Format(timeLayout), e.Seq, suffix)
}

// compare goes by the uploads first, since a clock can be set back.
func (e Entry) compare(other Entry) int {
	return cmp.Or(cmp.Compare(e.Seq, other.Seq), e.Taken.Compare(other.Taken))
}

// entries returns those that have an object with one of some suffixes, oldest first. Any other is somebody else's.
func (r Repository) entries(ctx context.Context, suffixes ...string) (all []Entry, _ error) {
	for name, err := range r.List(ctx, backupsPrefix) {
		if err != nil {
			return nil, err
		}
		var e Entry
		taken, seq, _ := strings.Cut(strings.TrimPrefix(name, backupsPrefix), "-")
		e.Taken, _ = time.Parse(timeLayout, taken)
		_, _ = fmt.Sscanf(seq, "%d", &e.Seq)
		if slices.ContainsFunc(suffixes, func(suffix string) bool { return e.object(suffix) == name }) {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, Entry.compare)
	return slices.Compact(all), nil
}

// Backups returns those that are whole, oldest first.
func (r Repository) Backups(ctx context.Context) ([]Entry, error) {
	return r.entries(ctx, archiveSuffix)
}

// listed is what a list has of a table file.
type listed struct {
	Name     string
	Bytes    int64
	Checksum uint32
}

var errDamagedList = errors.New("the list is damaged")

func (r Repository) list(ctx context.Context, e Entry) (files []listed, _ error) {
	content, err := r.Get(ctx, e.object(listSuffix))
	if err != nil {
		return nil, err
	}
	defer content.Close() //nolint:errcheck // nothing was written
	text, err := io.ReadAll(content)
	if err == nil && json.Unmarshal(text, &files) != nil {
		return nil, fmt.Errorf("%s: %w", e.object(listSuffix), errDamagedList)
	}
	return files, err
}

// CopyFile writes a table file, and verifies it on the way.
func (r Repository) CopyFile(ctx context.Context, w io.Writer, f tablefile.File) error {
	content, err := r.Get(ctx, tablesPrefix+f.Name)
	if err != nil {
		return err
	}
	defer content.Close() //nolint:errcheck // nothing was written
	return f.CopyFrom(w, content)
}

// Archive writes a backup as one archive.
func (r Repository) Archive(ctx context.Context, out io.Writer, e Entry) error {
	rest, err := r.Get(ctx, e.object(archiveSuffix))
	if err != nil {
		return err
	}
	defer rest.Close() //nolint:errcheck // nothing was written
	w := rewriter{out: out}
	contents, err := backup.Read(rest, w.add)
	if err = cmp.Or(err, w.begin(contents)); err != nil {
		return err
	}
	for _, f := range contents.Manifest.Files() {
		err := w.Add(backup.TableFile, f.Name, f.Bytes, func(w io.Writer) error { return r.CopyFile(ctx, w, f) })
		if err != nil {
			return err
		}
	}
	return w.Finish()
}

// rewriter writes members of one archive into another. That begins with the first, which tells of the contents.
type rewriter struct {
	*backup.Writer
	out io.Writer
}

func (w *rewriter) begin(contents backup.Contents) (err error) {
	if w.Writer == nil && contents.Manifest != nil {
		w.Writer, err = backup.NewWriter(w.out, contents)
	}
	return err
}

func (w *rewriter) add(m backup.Member) error {
	if err := w.begin(*m.Of); err != nil {
		return err
	}
	return w.Add(m.Kind, m.Name, m.Size, func(w io.Writer) error {
		_, err := io.Copy(w, m)
		return err
	})
}

// Expire removes the backups from before a time, but for the latest whole one, and the files that only they had.
func (r Repository) Expire(ctx context.Context, before time.Time) error {
	whole, err := r.Backups(ctx)
	if err != nil || len(whole) == 0 {
		return err
	}
	all, err := r.entries(ctx, listSuffix, archiveSuffix)
	if err != nil {
		return err
	}
	expires := func(e Entry) bool { return e.Taken.Before(before) && e.compare(whole[len(whole)-1]) < 0 }
	if !slices.ContainsFunc(all, expires) {
		return nil
	}
	var archives, lists, files []string
	unneeded := map[string]bool{}
	for _, e := range all {
		listed, err := r.list(ctx, e)
		if expires(e) {
			archives, lists = append(archives, e.object(archiveSuffix)), append(lists, e.object(listSuffix))
			if errors.Is(err, errDamagedList) || errors.Is(err, fs.ErrNotExist) {
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("no backup was removed: %w", err)
		}
		for _, f := range listed {
			goes, seen := unneeded[f.Name]
			unneeded[f.Name] = expires(e) && (goes || !seen)
		}
	}
	for name, goes := range unneeded {
		if goes && backup.TableFile.Allows(name) {
			files = append(files, tablesPrefix+name)
		}
	}
	for _, names := range [][]string{archives, files, lists} {
		if err := r.Remove(ctx, names...); err != nil {
			return err
		}
	}
	return nil
}
