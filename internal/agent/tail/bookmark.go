package tail

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest"
)

// Piece is what a Tailer passes on.
type Piece struct {
	ingest.Piece
	// Bookmark is zero if the piece tells of a file that is gone.
	Bookmark Bookmark
}

// Bookmark is what it takes, beside a piece's offset and line, to set its file's Position back to it.
type Bookmark struct {
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
	// Head is the sum of the file's Head, and Last is the bytes that were read before the piece.
	Head uint64 `json:"head"`
	Last span   `json:"last,omitzero"`
}

func (p *Position) bookmark() Bookmark { return Bookmark{p.Device, p.Inode, p.Head.Sum, p.Last} }

// From returns what is left of a piece after a place that ingest.Options.Seams has given, or 0.
func (p Piece) From(at int) Piece {
	rest := Piece{p.Slice(at, 0), p.Bookmark}
	// A batch from the first release does not have the very bytes of UTF-16,
	// and earlier ones tell the file nearly as well.
	if at > 0 && !p.Encoding.IsUTF16() && !p.Whole {
		end := rest.Offset - p.Offset
		before := p.Text[max(0, end-lastBytes):end]
		rest.Bookmark.Last = spanOf(rest.Offset-int64(len(before)), before)
	}
	return rest
}

// Unread sets a file's position back to the start of a piece. s must be from right after the Read that passed that on.
func (s State) Unread(p Piece) {
	b := p.Bookmark
	if b == (Bookmark{}) {
		return
	}
	// A file that was truncated may still be listed, before the one that now has its inode.
	for i, f := range slices.Backward(s.Files) {
		if f.Device == b.Device && f.Inode == b.Inode && f.Head.Sum == b.Head {
			if p.Offset <= f.Offset {
				f.Offset, f.Lines, f.Last = p.Offset, p.Line-1, b.Last
				f.Skipping, f.Done, f.Drained = false, false, false
				s.Files[i] = f
			}
			return
		}
	}
}
