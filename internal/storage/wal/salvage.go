package wal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// mendedSuffix ends the name of a segment that Rewrite has not put in place yet. Only a Salvage reads one.
const mendedSuffix = ".mended"

// Salvage is what can still be read of a log that Open refuses. Close it.
type Salvage struct {
	// Sound has the uploads of the frames that are whole.
	// Indexed has those too, and those of which only the rows are in doubt.
	Sound, Indexed map[schema.Seq]*Upload
	// Last is the last upload that it shows to have been written. With Unbounded, there may have been more.
	Last      schema.Seq
	Unbounded bool

	files []disk.File
}

// NewSalvage reads the segments in a directory, in which any upload may be missing, or be there twice.
func NewSalvage(fs disk.FS, dir string) (*Salvage, error) {
	s := &Salvage{Sound: map[schema.Seq]*Upload{}, Indexed: map[schema.Seq]*Upload{}}
	names, err := fs.List(dir)
	if errors.Is(err, os.ErrNotExist) {
		return s, nil
	}
	for i := 0; i < len(names) && err == nil; i++ {
		number, isSegment := strings.CutSuffix(strings.TrimSuffix(names[i], mendedSuffix), ".log")
		first, _ := strconv.ParseInt(number, 10, 64)
		if isSegment {
			err = s.read(fs, filepath.Join(dir, names[i]), schema.Seq(first))
		}
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close closes its segments.
func (s *Salvage) Close() {
	for _, file := range s.files {
		_ = file.Close() // nothing was written
	}
}

func (s *Salvage) read(fs disk.FS, path string, first schema.Seq) error {
	file, err := fs.Open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	s.files = append(s.files, file)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	from := &segment{path: path, file: file}
	s.Last, s.Unbounded = max(s.Last, first-1), false
	if info.Size() <= segmentHeaderSize {
		return nil
	}
	if found, err := from.salvageHeader(); !found {
		s.Last, s.Unbounded = max(s.Last, first), true
		return err
	}
	for from.size < info.Size() {
		uploads, end, damage := from.readIndex(info.Size())
		if damage == nil {
			damage = from.checkChunks(uploads)
		} else if end, err = from.nextFrame(info.Size()); err != nil {
			return err
		}
		for _, u := range uploads {
			if s.Indexed[u.Seq] = u; damage == nil {
				s.Sound[u.Seq] = u
			}
			if damage == nil || end < info.Size() { // the last frame may be one that a crash has torn
				s.Last = max(s.Last, u.Seq)
			}
		}
		from.size = end
	}
	return nil
}

// salvageHeader reports whether it has found the salt. That may have lost a bit, which the first frame then shows.
func (s *segment) salvageHeader() (found bool, _ error) {
	failure := s.readHeader()
	if failure == nil {
		return true, nil
	}
	b, err := s.read(nil, 0, segmentHeaderSize+frameHeaderSize)
	switch {
	case errors.Is(err, errTorn):
		return false, nil
	case err != nil:
		return false, err
	case binary.LittleEndian.Uint32(b[16:]) == crc32.Checksum(b[:16], castagnoli): // it is of a later version
		return false, failure
	}
	s.size = segmentHeaderSize
	for bit := 0; bit <= 32 && !found; bit++ { // the last changes none
		s.salt = binary.LittleEndian.Uint32(b[12:]) ^ uint32(uint64(1)<<bit)
		_, found = decodeFrameHeader(b[segmentHeaderSize:], s.salt)
	}
	return found, nil
}

// Rewrite makes consecutive uploads all that the log in a directory has.
// Wherever it is broken off, a Salvage finds them all.
func Rewrite(dir string, uploads []*Upload) error {
	if err := disk.MakeDirs(dir, 0o750); err != nil {
		return err
	}
	var written []string
	for len(uploads) > 0 {
		e := NewExcerpt(uploads)
		path := filepath.Join(dir, e.Name()+mendedSuffix)
		if err := disk.Replace(path, e.Copy); err != nil {
			return err
		}
		written, uploads = append(written, path), uploads[len(e.Uploads):]
	}
	fs := disk.OS{}
	names, err := fs.List(dir)
	for i := 0; i < len(names) && err == nil; i++ {
		path := filepath.Join(dir, names[i])
		if strings.Contains(names[i], ".log") && !slices.Contains(written, path) {
			err = fs.Remove(path)
		}
	}
	for i := 0; i < len(written) && err == nil; i++ {
		err = fs.Rename(written[i], strings.TrimSuffix(written[i], mendedSuffix))
	}
	return errors.Join(err, fs.SyncDir(dir))
}
