package backup

import (
	"context"
	"io"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Spares gives take the members of some backups. Among them are all that those have of some table files,
// and of the uploads from one on, unless that is 0.
type Spares func(ctx context.Context, files []tablefile.File, from schema.Seq, take func(Member) error) error

// SparesIn returns those of one archive, which can be asked for once.
func SparesIn(archive io.Reader) Spares {
	return func(ctx context.Context, _ []tablefile.File, _ schema.Seq, take func(Member) error) error {
		_, err := Read(archive, func(m Member) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return take(m)
		})
		return err
	}
}
