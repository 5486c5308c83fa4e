package db

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// judge finds out which of the rows so far are superseded. Those change no answer, and so are not late.
func (u *Upload) judge(ctx context.Context) error {
	verdict, err := u.contest.Judge(ctx, u.body, u.tables)
	if err != nil {
		return err
	}
	earlier := u.verdict
	u.verdict = verdict
	defer earlier.Close()
	err = u.recount(func(_ string, tc *tableClaim) bool {
		thinned := verdict.Superseded[tc.table] > 0 || earlier != nil && earlier.Superseded[tc.table] > 0
		return thinned && tc.times.earliest < tc.mark.Recency
	})
	if err != nil {
		return storage.Unwritable(err)
	}
	return nil
}

// A small upload is judged so often beside others, before those have to wait for it.
const openTries = 4

// behindGates commits with the gates of some tables passed, and of those among them shut.
// While other uploads get in between with the same keys it tries again, and in the end shuts those out.
func (u *Upload) behindGates(
	ctx context.Context, tables, shut []*schema.Table, commit func() (Receipt, error),
) (Receipt, error) {
	attempt := func(shut []*schema.Table, tries int) (receipt Receipt, err error) {
		release, err := u.db.gates.take(ctx, tables, shut)
		if err != nil {
			return Receipt{}, err
		}
		defer release()
		for range tries {
			if receipt, err = commit(); !errors.Is(err, storage.ErrContested) {
				break
			}
		}
		return receipt, err
	}
	tries := openTries
	if u.body.Spooled() {
		tries = 1
	}
	receipt, err := attempt(shut, tries)
	if !errors.Is(err, storage.ErrContested) {
		return receipt, err
	}
	contested := slices.DeleteFunc(slices.Clone(tables), func(t *schema.Table) bool { return !t.ByTime() })
	// Other servers hear of the gates a little later, and their uploads that are past them still commit.
	return attempt(slices.Concat(shut, contested), math.MaxInt)
}
