package storage

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Uploads and the scratch files of queries leave the last of the disk alone. It is for what makes room:
// DROP TABLE and expiries. They also leave as much as is unsorted, since those take effect only with a sort.
const (
	maxReserveBytes = 128 << 20
	reserveShare    = 8
)

var errDiskFull = refusal.Later(5*time.Second, refusal.Errorf(refusal.Unavailable, "the server's disk is full; uploads are taken again when there is room"))

// room returns the free bytes beyond that. If it cannot tell, the writes will.
func (s *Store) room() int64 {
	if s.member != nil { // its directory is a cache, with a size of its own
		return math.MaxInt64
	}
	space, err := s.options.FS.Space(s.dir.path)
	if err != nil || space.Total == 0 {
		return math.MaxInt64
	}
	return space.Free - min(maxReserveBytes, space.Total/reserveShare) - s.current().backlog().Bytes
}

// lacksRoom lets an upload that fits in memory overdraw, so that those are taken or refused alike, as DiskFull says.
func (g *group) lacksRoom(body *wal.Body) bool {
	return g.room <= 0 || body.Spooled() && g.room < body.Size()
}

// DiskFull reports whether there is no room for any upload.
func (s *Store) DiskFull() bool { return s.room() <= 0 }
