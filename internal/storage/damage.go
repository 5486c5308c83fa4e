package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// A file that cannot be read is set aside, but keeps its place in the manifest. So whatever needs it fails, with no
// rule of its own for that, and all is right again once it is back. Steps carry it over unread where they can, and
// else go around its run. Only its expiry, or AcceptLoss, takes it out.

const remedy = "take it from a backup with hitherto check --repair, or give it up with hitherto check --accept-loss"

// Damage returns an error for each table file that is known to be missing or damaged, in the order of their names.
func (s *Store) Damage() (all []error) {
	st := s.replica.State()
	for _, d := range s.replica.Worker.Files.Damage() {
		all = append(all, Describe(st.Manifest, d))
	}
	err := st.Head.Sources.Missing()
	if all == nil && err != nil { // its file has come back since the start
		all = append(all, err)
	}
	return all
}

// Describe adds all that a manifest knows of a file to its damage.
func Describe(m *manifest.Manifest, d *tablefile.Damage) error {
	full := *d
	if h, listed := m.Find(d.File.Name); listed {
		full.Note = "it held " + h.String()
	}
	return &full
}

// DamageOf returns what is wrong with a file, as far as is known, or nil.
func (v *Snapshot) DamageOf(f tablefile.File) error {
	if d := v.replica.Worker.Files.DamageOf(f); d != nil {
		return Describe(v.state.Manifest, d)
	}
	return nil
}

// note is for whoever needs a file that cannot be read.
func (r *Replica) note(f tablefile.File) string {
	if h, listed := r.State().Manifest.Find(f.Name); listed {
		return "it held " + h.Brief() + "; " + remedy
	}
	return ""
}

// noticed is told when a file is found damaged, or sound after that.
func (r *Replica) noticed(f tablefile.File, damage *tablefile.Damage, release func() error) {
	if damage != nil {
		r.Options.Log.Error("a table file is set aside; "+remedy, "error", Describe(r.State().Manifest, damage))
	} else {
		r.Options.Log.Info("a table file is sound again", "file", f.Name)
	}
	r.Retire(release)
}

// missSources returns what to tell those who need the sources, if an error is the damage of one of their files.
func (r *Replica) missSources(m *manifest.Manifest, err error) error {
	d, damaged := errors.AsType[*tablefile.Damage](err)
	if !damaged || !errors.Is(d, tablefile.ErrDamaged) && !errors.Is(d, tablefile.ErrMissing) { // any other may pass
		return nil
	}
	r.Options.Log.Error("sources are missing, so reports and their uploads are refused", "error", Describe(m, d))
	h, _ := m.Find(d.File.Name)
	return fmt.Errorf("what is known of the sources is not whole, since the server started without table file %s "+
		"(%w); it held %s; %s", d.File.Name, d.Cause, h.Brief(), remedy)
}

// Mend is for a file that is damaged where it is kept. It stores the copy in its place, if that is sound.
func (r *Replica) Mend(ctx context.Context, f tablefile.File) error {
	path := r.Worker.Files.Path(f)
	unpin, err := r.files.Pin(ctx, []string{path})
	defer unpin()
	if err != nil {
		return err
	}
	if err := r.Worker.Files.Verify(f, nil); err != nil {
		return err
	}
	if err := r.files.Keep(ctx, path); err != nil {
		return err
	}
	r.Options.Log.Warn("a table file could not be read from the store, and is replaced by a sound copy", "file", f.Name)
	return nil
}

// withoutExpiredDamage returns the input of a fold, less the unreadable files that no longer matter to any answer of
// the present. The fold might else have to read them, for their keys or for the history.
func (v *Snapshot) withoutExpiredDamage(t *schema.Table, runs []manifest.Run) []manifest.Run {
	runs, expiries := slices.Clone(runs), manifest.Expiries(runs)
	// Otherwise a row may outlive the version that has replaced it.
	versionsExpireTogether := !t.Keyed() || !slices.ContainsFunc(expiries, func(e schema.Expiry) bool {
		return len(e.Cases) > 0 || !slices.Contains(t.Key, e.Column)
	})
	for i, run := range runs {
		for _, f := range run.Files {
			if (versionsExpireTogether || run.Stage == manifest.Authority) && v.replica.Worker.Files.Unreadable(f) &&
				run.Fate(f, expiries) == manifest.Expired {
				runs[i] = runs[i].Without(f, runs[len(runs)-1].Through)
			}
		}
	}
	return runs
}
