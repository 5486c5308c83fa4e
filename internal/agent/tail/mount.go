package tail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// unmounted returns an error if a file that cannot be found seems to have gone with its file system:
// the nearest directory above it is empty, and on another device.
// To give the file up would have it read from its start once it is back.
func (p *Position) unmounted() error {
	dir := filepath.Dir(string(p.path()))
	d, err := fileinfo.Open(dir)
	for gone(err) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		d, err = fileinfo.Open(dir)
	}
	if err != nil {
		return nil // the listing tells of it
	}
	defer d.Close() //nolint:errcheck // nothing was written
	_, err = d.Readdirnames(1)
	if errors.Is(err, io.EOF) && !isOn(d, p.Device) {
		return fmt.Errorf("%s is empty, and is not the file system that had %s; "+
			"mount that, or make any file there if it is gone for good", dir, p.Name)
	}
	return nil
}

func isOn(f *os.File, device uint64) bool {
	info, err := f.Stat()
	if err != nil {
		return false
	}
	id, err := fileinfo.IDOfFile(f, info)
	return err == nil && id.Device == device
}
