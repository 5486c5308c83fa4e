package scan

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

const (
	// maxAttempts is how often a pass tries to read a file that keeps changing.
	maxAttempts = 3
	// chunkBytes is how much is read between checks for cancellation and for a change.
	chunkBytes = 256 << 10
	// headBytes is enough to tell most files that are not text.
	headBytes = 4 << 10
)

// errMoving says that a file changed while it was being read.
var errMoving = errors.New("it changed while it was read")

// update brings the row of the regular file c up to date. It reports false, having
// done nothing, if c has to be looked up again, which the last attempt does not ask for.
func (p *pass) update(ctx context.Context, c child, last bool) (done bool, _ error) {
	e, old := c.entry(), p.merge.find(c.path)

	var text []byte
	var err error
	unchanged := old.vouchesFor(e)
	switch wantsText := p.text && e.size <= MaxTextBytes; {
	case unchanged && !wantsText:
		e.sum = old.sum
	case unchanged && (old.hasText || old.binary):
		e.sum, e.hasText, e.binary = old.sum, old.hasText, old.binary
	// The table does not say whether a NULL text is that of a binary file, or was not asked for.
	case unchanged && p.startsAsBinary(c):
		e.sum, e.binary = old.sum, true
	default:
		e.sum, err = p.read(ctx, c, wantsText)
		if err == nil && wantsText {
			text, e.hasText = decodeText(p.content, p.encoding)
			e.binary = !e.hasText
		}
	}

	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case errors.Is(err, errMoving), errors.Is(err, errReplaced):
		if !last {
			return false, nil
		}
	case err != nil:
		p.out.Unreadable(c.path, cause(err))
	}
	if e.row != old.row {
		p.line = e.appendJSON(p.line[:0], text)
		if err := p.out.Row(p.line); err != nil {
			return false, err
		}
	}
	return true, p.merge.put(e)
}

func (c child) osPath() string { return c.parent.Name() + string(os.PathSeparator) + c.name }

// entry returns what can be told of the file c without reading it.
func (c child) entry() entry {
	osPath := c.osPath()
	id, _ := fileinfo.IDOf(osPath, c.info) // an inode need not be known
	owner := escape(fileinfo.Owner(osPath, c.info))
	return entry{row: row{path: c.path, stamp: stampOf(osPath, c.info), owner: owner}, inode: id.Inode}
}

// vouchesFor reports whether the hash in e is still that of a file that was just looked up.
// The inode tells apart files that were written in the same instant, if their directories change places.
func (e entry) vouchesFor(found entry) bool {
	return e.sum != digest{} && e.stamp == found.stamp && e.owner == found.owner &&
		(e.inode == found.inode || e.inode == 0 || found.inode == 0)
}

// read hashes c as it was when it was looked up, or fails. If keep is set, it leaves the bytes in p.content.
func (p *pass) read(ctx context.Context, c child, keep bool) (digest, error) {
	f, err := c.openFile()
	if err != nil {
		return digest{}, err
	}
	defer release(f)

	if wait := untilNextTick(fileinfo.Changed(c.osPath(), c.info), time.Now()); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	hash := sha256.New()
	p.content = p.content[:0]
	for left := c.info.Size(); ctx.Err() == nil; {
		// Asking for a byte more than is left finds the end, or that a file such as those in /proc has none.
		n, err := io.ReadFull(f, p.chunk[:min(left+1, chunkBytes)])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err == nil || ended {
			err = c.isStill(f)
		}
		if err != nil {
			return digest{}, err
		}
		left -= int64(n)
		if left < 0 || ended && left > 0 {
			return digest{}, fmt.Errorf("its content is not the %d bytes that its size says", c.info.Size())
		}
		hash.Write(p.chunk[:n])
		if keep {
			p.content = append(p.content, p.chunk[:n]...)
		}
		if ended {
			return digest(hash.Sum(nil)), nil
		}
	}
	return digest{}, ctx.Err()
}

// untilNextTick returns how long a file could still be written to without getting a new time. Reading it any
// sooner could give a hash that goes out of date unnoticed. The time itself tells how coarse its file system is.
func untilNextTick(changed, now time.Time) time.Duration {
	const (
		kernelTick = 20 * time.Millisecond // above the 10 ms of Linux and the 15.6 ms of Windows
		coarseTick = 2 * time.Second       // FAT's
		maxSkew    = time.Minute           // of a file server's clock; a time further ahead was not stamped just now
	)
	tick := kernelTick
	if changed.Nanosecond() == 0 {
		tick += coarseTick
	}
	if changed.After(now.Add(maxSkew)) || changed.Before(now.Add(-tick)) {
		return 0
	}
	return min(tick, changed.Add(tick).Sub(now))
}

// startsAsBinary reports whether the first bytes of c show that it is not text.
func (p *pass) startsAsBinary(c child) bool {
	f, err := c.openFile()
	if err != nil {
		return false
	}
	defer release(f)
	n, _ := f.Read(p.chunk[:headBytes]) // what is read in spite of an error still counts
	_, isText := decodeText(p.chunk[:n], p.encoding)
	return !isText
}

// openFile opens the very file that was looked up, and not what has taken its place.
func (c child) openFile() (file, error) {
	f, err := c.parent.openFile(c.name)
	if err != nil {
		info, _ := c.parent.Lstat(c.name)
		if info != nil && !c.is(info) {
			return nil, errReplaced
		}
		return nil, err
	}
	if err := c.isStill(f); err != nil {
		release(f)
		return nil, err
	}
	return f, nil
}

// isStill checks that f is as c was when it was looked up.
func (c child) isStill(f file) error {
	switch info, err := f.Stat(); {
	case err != nil:
		return err
	case !c.is(info):
		return errReplaced
	case stampOf(c.osPath(), info) != stampOf(c.osPath(), c.info):
		return errMoving
	}
	return nil
}

// is compares types too, since a new file often gets the inode of one just removed.
func (c child) is(info fs.FileInfo) bool {
	return os.SameFile(info, c.info) && info.Mode().Type() == c.info.Mode().Type()
}
