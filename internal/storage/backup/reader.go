package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

const (
	// maxManifestBytes is enough for a million files.
	maxManifestBytes = 512 << 20
	maxTextBytes     = 4 << 10
	// endBytes is the block that has the checksum, and the two empty ones that end a tar stream.
	endBytes = 3 * 512
)

var (
	errForeign = errors.New("it is not a Hitherto backup")
	errCutOff  = errors.New("the backup is cut off")
	errDamaged = errors.New("the backup is damaged")
)

// Member is a file of an archive.
type Member struct {
	io.Reader
	Kind Kind
	// Name is safe in a path.
	Name string
	Size int64
	// Of is what the archive has said that it holds.
	Of *Contents
}

// Verify reads an archive to its end, and returns its contents if it is whole.
func Verify(in io.Reader) (Contents, error) { return Read(in, func(Member) error { return nil }) }

// Read is Verify, and gives each file to keep. What that gets is known to be right only once Read has succeeded.
func Read(in io.Reader, keep func(Member) error) (Contents, error) {
	r := reader{in: in, sum: sha256.New()}
	r.tar = tar.NewReader(io.TeeReader(in, r.sum))
	if err := r.checkFormat(); err != nil {
		return Contents{}, err
	}
	contents, err := r.members(keep)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return Contents{}, errCutOff
	case errors.Is(err, tar.ErrHeader):
		return Contents{}, fmt.Errorf("%w: a member's header is unreadable", errDamaged)
	case err != nil:
		return Contents{}, err
	}
	return contents, nil
}

func parseManifest(text []byte) (Contents, error) {
	var stored storedContents
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // one that was dropped might change an answer
	if err := decoder.Decode(&stored); err != nil {
		return Contents{}, fmt.Errorf("this release cannot read the backup's %s: %s", manifestMember, err.Error())
	}
	return stored.parse()
}

type reader struct {
	in  io.Reader
	tar *tar.Reader
	// sum has all that tar has read, which reads nothing ahead.
	sum hash.Hash
}

func (r reader) content(most int64) ([]byte, error) { return io.ReadAll(io.LimitReader(r.tar, most)) }

func (r reader) checkFormat() error {
	var line []byte
	header, err := r.tar.Next()
	if err == nil && header.Name == formatMember {
		line, err = r.content(maxTextBytes)
	}
	found, ours := strings.CutPrefix(strings.TrimSpace(string(line)), formatPrefix)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w, or is cut off at its start", errForeign)
	case err != nil && !errors.Is(err, tar.ErrHeader):
		return err
	case !ours:
		return errForeign
	case found != version && found != "1": // which differs only in what its files can hold
		return fmt.Errorf("backup format version %s is unknown: this release reads up to version %s",
			refusal.Excerpt(found), version)
	}
	return nil
}

// members reads up to the end. A manifest that is unreadable is reported only then, since damage is the likelier cause.
func (r reader) members(keep func(Member) error) (Contents, error) {
	contents, unreadable := parseManifest(nil)
	for {
		header, err := r.tar.Next()
		if err != nil {
			return contents, err
		}
		dir, name, _ := strings.Cut(header.Name, "/")
		switch pattern := names[Kind(dir)]; {
		case header.Name == manifestMember:
			var text []byte
			text, err = r.content(maxManifestBytes)
			contents, unreadable = parseManifest(text)
		case header.Name == checksumMember:
			return contents, cmp.Or(r.checkEnd(), unreadable)
		case header.Name == failureMember:
			cause, _ := r.content(maxTextBytes) // any part of it helps
			err = fmt.Errorf("the server could not finish the backup: %s", cause)
		case header.Typeflag != tar.TypeReg || pattern == nil || !pattern.MatchString(name):
			err = fmt.Errorf("%w: it has a member %s, which no backup has", errDamaged, refusal.Excerpt(header.Name))
		case unreadable == nil:
			err = keep(Member{r.tar, Kind(dir), name, header.Size, &contents})
		}
		if err != nil {
			return contents, err
		}
	}
}

// checkEnd goes past tar, which would take a stream with no end, or with more after it.
func (r reader) checkEnd() error {
	want := make([]byte, endBytes)
	copy(want, checksumLine(r.sum))
	end, err := io.ReadAll(io.LimitReader(r.in, endBytes+1))
	switch {
	case err != nil:
		return err
	case len(end) < endBytes:
		return errCutOff
	case !bytes.Equal(end, want):
		return fmt.Errorf("%w: it does not end with the checksum of its bytes", errDamaged)
	}
	return nil
}
