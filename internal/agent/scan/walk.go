package scan

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
)

// pass is one walk of the tree. It comes to paths in byte order, as the index does,
// so an entry of the index that the walk has gone past is a file that is gone.
type pass struct {
	*Scanner
	out   Outlet
	merge *merge
	// skipped describes the directory that is never listed, or is nil.
	skipped fs.FileInfo
	// entered has the mount points that were walked. They are all that matter, unless rows were kept for what was not.
	entered map[string]bool
	kept    bool

	// Buffers.
	line, chunk, content []byte
}

// child is a name that the walk has come to.
type child struct {
	parent     directory
	name, path string
	// info is nil if the name could not be looked up.
	info fs.FileInfo
}

// errReplaced says that a name has gone to something else since it was looked up.
var errReplaced = errors.New("it was replaced during the scan")

// walk updates every path that starts with prefix, which is that of d.
// If it cannot list all of d, it keeps the rows that it has not come to, and gives the reason as unlisted.
func (p *pass) walk(ctx context.Context, d directory, prefix string) (unlisted, err error) {
	if err := p.enter(d, prefix); err != nil {
		return err, p.keepBefore(ctx, endOf(prefix))
	}
	// A directory waits for its turn, since "a.txt" comes after "a" but before "a/b". Any that is met
	// while "a" waits goes on from "a" with a byte less than a slash, so the last to come is the first to go.
	var waiting []child
	reach := func(path string) error {
		for n := len(waiting) - 1; n >= 0 && waiting[n].path+"/" < path; n-- {
			if err := p.descend(ctx, waiting[n]); err != nil {
				return err
			}
			waiting = waiting[:n]
		}
		return p.deleteBefore(ctx, path)
	}

	for n, err := range names(ctx, d, p.maxNames) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if errors.Is(err, fs.ErrNotExist) && prefix != p.prefix {
			break // it was removed after it was opened
		}
		if err != nil {
			return err, p.keepBefore(ctx, endOf(prefix))
		}
		c := child{parent: d, name: n.raw, path: prefix + n.escaped}
		if p.exclude.match(c.path[len(p.prefix):]) {
			continue
		}
		if err := reach(c.path); err != nil {
			return nil, err
		}
		mayHoldFiles, err := p.visit(ctx, &c)
		if err != nil {
			return nil, err
		}
		if mayHoldFiles {
			waiting = append(waiting, c)
		}
	}
	return nil, reach(endOf(prefix))
}

// visit looks c up, and updates its row if it is a file. A row that it leaves is deleted as the walk goes on.
func (p *pass) visit(ctx context.Context, c *child) (mayHoldFiles bool, err error) {
	for attempt := 1; ; attempt++ {
		switch c.info, err = c.parent.Lstat(c.name); {
		case errors.Is(err, fs.ErrNotExist):
			return false, nil
		case err != nil:
			p.out.Unreadable(c.path, cause(err))
			return true, p.keepBefore(ctx, c.path+"\x00")
		case !c.info.Mode().IsRegular():
			return c.info.IsDir() && !os.SameFile(c.info, p.skipped), nil
		}
		done, err := p.update(ctx, *c, attempt == maxAttempts)
		if done || err != nil {
			return false, err
		}
	}
}

// descend updates the paths below c.
func (p *pass) descend(ctx context.Context, c child) error {
	prefix := c.path + "/"
	if err := p.deleteBefore(ctx, prefix); err != nil {
		return err
	}
	if c.info == nil {
		return p.keepBefore(ctx, endOf(prefix))
	}
	d, err := c.openDirectory()
	if err != nil {
		if c.isDirectoryNoMore() {
			return nil
		}
		p.out.Unreadable(c.path, cause(err))
		return p.keepBefore(ctx, endOf(prefix))
	}
	defer release(d)

	unlisted, err := p.walk(ctx, d, prefix)
	if unlisted != nil {
		p.out.Unreadable(c.path, cause(unlisted))
	}
	return err
}

// openDirectory opens the very directory that was looked up, and not a link that has taken its place.
func (c child) openDirectory() (directory, error) {
	d, err := c.parent.openDirectory(c.name)
	if err != nil {
		return nil, err
	}
	info, err := d.Lstat(".")
	if err == nil && !os.SameFile(info, c.info) {
		err = errReplaced
	}
	if err != nil {
		release(d)
		return nil, err
	}
	return d, nil
}

func (c child) isDirectoryNoMore() bool {
	info, err := c.parent.Lstat(c.name)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir()
}

// deleteBefore deletes the rows that are left before path.
func (p *pass) deleteBefore(ctx context.Context, path string) error {
	for p.merge.isBefore(path) && ctx.Err() == nil {
		p.line = appendDelete(p.line[:0], p.merge.head.path)
		if err := p.out.Row(p.line); err != nil {
			return err
		}
		if err := p.merge.drop(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// keepBefore keeps the rows that are left before path.
func (p *pass) keepBefore(ctx context.Context, path string) error {
	for p.merge.isBefore(path) && ctx.Err() == nil {
		p.kept = true
		if err := p.merge.keep(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// endOf returns the least text after all paths that start with prefix: "0" is the byte after a slash.
func endOf(prefix string) string { return strings.TrimSuffix(prefix, "/") + "0" }
