package tablefile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// Copy writes a file's bytes. It verifies those very bytes, since a file can be damaged after it was first lent.
func (d *Dir) Copy(w io.Writer, f File) error {
	path, err := d.Lend(f)
	if err != nil {
		return err
	}
	file, err := d.fs.Open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	size, err := io.Copy(io.MultiWriter(w, sum), io.NewSectionReader(file, 0, f.Bytes))
	if err == nil && (size != f.Bytes || sum.Sum32() != f.Checksum) {
		err = fmt.Errorf("table file %s: %w", f.Name, errDamaged)
	}
	return errors.Join(err, file.Close())
}
