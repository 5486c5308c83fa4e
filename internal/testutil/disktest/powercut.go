package disktest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// directory has the names that are sure to be on the disk, and the changes since.
type directory struct {
	names, synced map[string]*content
	unsynced      []link
}

// link removes one name and adds another, at once. Either may be "".
type link struct {
	from, to string
	content  *content
}

func (l link) apply(names map[string]*content) {
	if delete(names, l.from); l.to != "" {
		names[l.to] = l.content
	}
}

func (d *directory) add(l link) {
	l.apply(d.names)
	d.unsynced = append(d.unsynced, l)
}

func (d *directory) after(keep func() bool) map[string]*content {
	names := maps.Clone(d.synced)
	for _, l := range d.unsynced {
		if keep() {
			l.apply(names)
		}
	}
	return names
}

// directory takes whatever is there at its first use for synced. It needs the lock.
func (fs *FS) directory(path string) (*directory, error) {
	if d := fs.dirs[path]; d != nil {
		return d, nil
	}
	files, err := readFiles(path)
	if err != nil {
		return nil, err
	}
	d := &directory{names: map[string]*content{}}
	for name, data := range files {
		d.names[name] = &content{synced: data}
	}
	if d.synced = maps.Clone(d.names); fs.dirs == nil {
		fs.dirs = map[string]*directory{}
	}
	fs.dirs[path] = d
	return d, nil
}

// content is a file's. Images share synced, so it is never changed in place.
type content struct {
	synced   []byte
	unsynced []write
}

// write puts data at an offset, or truncates the file there.
type write struct {
	offset    int
	data      []byte
	truncates bool
	// forgotten is set by a sync that failed.
	forgotten bool
}

func (c *content) sync() {
	c.unsynced = slices.DeleteFunc(c.unsynced, func(w write) bool { return w.forgotten })
	c.synced, c.unsynced = c.after(func() bool { return true }), nil
}

// after asks about each half of a write, and about the size that it gives the file.
func (c *content) after(keep func() bool) []byte {
	if len(c.unsynced) == 0 {
		return c.synced
	}
	data := slices.Clone(c.synced)
	grow := func(size int) { data = append(data, make([]byte, max(0, size-len(data)))...) }
	for _, w := range c.unsynced {
		if keep() {
			if grow(w.offset + len(w.data)); w.truncates {
				data = data[:w.offset]
			}
		}
		half := len(w.data) / 2
		for _, part := range [][2]int{{0, half}, {half, len(w.data)}} {
			if part[0] < part[1] && keep() {
				grow(w.offset + part[1])
				copy(data[w.offset+part[0]:], w.data[part[0]:part[1]])
			}
		}
	}
	return data
}

// Image has the content of files, by their paths from a directory.
type Image map[string][]byte

// PowerCut returns what the disk could hold of root after a power cut now. The two functions say, for each
// change of a name and each piece of data that is not synced, whether it has reached the disk all the same.
// The files in root itself are taken as they are: their owners, such as SQLite, do not go through an FS.
func (fs *FS) PowerCut(root string, keepName, keepData func() bool) (Image, error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	image, err := readFiles(root)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(root)
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		d, err := fs.directory(filepath.Join(root, e.Name()))
		if err != nil {
			return nil, err
		}
		names := d.after(keepName)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			image[filepath.Join(e.Name(), name)] = names[name].after(keepData)
		}
	}
	return image, err
}

func readFiles(dir string) (Image, error) {
	entries, err := os.ReadDir(dir)
	files := Image{}
	for _, e := range entries {
		if e.IsDir() {
			continue
		}
		if data, err := os.ReadFile(filepath.Join(dir, e.Name())); err == nil {
			files[e.Name()] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, err
}

// Write puts the files into a directory.
func (image Image) Write(dir string) error {
	for name, data := range image {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
