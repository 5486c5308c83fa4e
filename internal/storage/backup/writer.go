package backup

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"
)

// Writer writes an archive. End it with Finish or Fail.
type Writer struct {
	tar   *tar.Writer
	sum   hash.Hash
	taken time.Time
}

// NewWriter starts an archive.
func NewWriter(out io.Writer, c Contents) (*Writer, error) {
	manifest, err := json.Marshal(c.stored())
	if err != nil {
		return nil, err
	}
	w := &Writer{sum: sha256.New(), taken: c.Taken}
	w.tar = tar.NewWriter(io.MultiWriter(out, w.sum))
	if err := w.put(formatMember, []byte(formatPrefix+version+"\n")); err != nil {
		return nil, err
	}
	return w, w.put(manifestMember, manifest)
}

func (w *Writer) begin(name string, size int64) error {
	return w.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.taken})
}

func (w *Writer) put(name string, content []byte) error {
	err := w.begin(name, int64(len(content)))
	if err == nil {
		_, err = w.tar.Write(content)
	}
	return err
}

// Add adds a file, all of whose bytes write must give.
func (w *Writer) Add(kind Kind, name string, size int64, write func(io.Writer) error) error {
	if err := w.begin(string(kind)+"/"+name, size); err != nil {
		return err
	}
	return write(w.tar)
}

// Finish makes the archive whole.
func (w *Writer) Finish() error {
	if err := w.begin(checksumMember, checksumBytes); err != nil {
		return err
	}
	_, err := w.tar.Write(checksumLine(w.sum))
	return errors.Join(err, w.tar.Close())
}

// Fail ends an archive with the reason why it is not whole, for its reader to give.
func (w *Writer) Fail(cause error) error {
	// Only a member that is full can be followed by another.
	var err error
	for filler := make([]byte, 64<<10); err == nil; {
		_, err = w.tar.Write(filler)
	}
	if !errors.Is(err, tar.ErrWriteTooLong) {
		return err
	}
	return w.put(failureMember, []byte(cause.Error()))
}

const checksumBytes = 2*sha256.Size + 1

func checksumLine(sum hash.Hash) []byte { return fmt.Appendf(nil, "%x\n", sum.Sum(nil)) }
