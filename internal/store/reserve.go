package store

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/refusal"
)

// Uploads and the scratch files of queries leave the last of the disk alone. It is for what
// makes room: a sort, which lets the log go, a fold, an expiry and DROP TABLE.
const (
	maxReserveBytes = 128 << 20
	reserveShare    = 8
)

var errDiskFull = refusal.Later(5*time.Second, refusal.Errorf(refusal.Unavailable, "the server's disk is full; uploads are taken again when there is room"))

// room returns the free bytes beyond the reserve. If it cannot tell, the writes will.
func (s *Store) room() int64 {
	if s.member != nil { // its directory is a cache, with a size of its own
		return math.MaxInt64
	}
	space, err := s.options.FS.Space(s.dir.path)
	if err != nil || space.Total == 0 {
		return math.MaxInt64
	}
	return space.Free - min(maxReserveBytes, space.Total/reserveShare)
}

// DiskFull reports whether there is no room for any upload.
func (s *Store) DiskFull() bool { return s.room() <= 0 }
