package load

import (
	"context"
	"errors"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// A key is changed by making its table anew, and filling that from a copy. So streams go by a table's first name,
// and what they say of an earlier table still holds if a statement has written to this one,
// and the rows are found there.

// noteRefill passes over a table with a key, in which no row can be stored twice.
func (l *loader) noteRefill(ctx context.Context) error {
	t := l.existing[0]
	if t == nil || t.Keyed() {
		return nil
	}
	described, err := l.client.Table(ctx, t.Name)
	l.refilled = described.EditedSeq > 0
	return err
}

// isEarlier reports whether a file was stored in an earlier table of the name.
func (l *loader) isEarlier(s copyState) bool {
	return len(s.Tables) > 0 && s.Tables[0] != int64(l.tables[0].ID)
}

// checkCopied refuses a file that was stored in an earlier table, unless this one has its first row and enough others.
func (l *loader) checkCopied(ctx context.Context, s copyState, first *firstRow) (err error) {
	if !l.isEarlier(s) {
		return nil
	}
	var rows int64
	if first != nil {
		rows, err = l.rowsFrom(ctx, first)
	}
	const earlier = "it was loaded into an earlier table of this name, "
	switch {
	case isRefusal(err, refusal.Denied):
		return errors.New(earlier + "and the token cannot ask whether its rows were copied to this one.\n" +
			"Load it once with an admin's token, or give --again to add every row")
	case err == nil && rows < s.Records-s.Rejected:
		return errors.New(earlier + "and this one may have some of its rows, but not all.\n" + overlapAdvice)
	}
	return err
}
