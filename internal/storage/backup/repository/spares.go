package repository

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Spares is a backup.Spares that reads only what is asked for.
func (r Repository) Spares(
	ctx context.Context, files []tablefile.File, from schema.Seq, take func(backup.Member) error,
) error {
	read := func(object string, use func(io.Reader) error) error {
		content, err := r.Get(ctx, object)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer content.Close() //nolint:errcheck // nothing was written
		return use(content)
	}
	for _, f := range files {
		if err := read(tablesPrefix+f.Name, func(content io.Reader) error {
			return take(backup.Member{Reader: content, Kind: backup.TableFile, Name: f.Name, Size: f.Bytes})
		}); err != nil {
			return err
		}
	}
	all, err := r.Backups(ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		if from > 0 && all[i].Seq >= from {
			err = read(all[i].object(archiveSuffix), func(archive io.Reader) error {
				return backup.SparesIn(archive)(ctx, nil, from, take)
			})
		}
	}
	return err
}
