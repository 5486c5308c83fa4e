package recency

// A registry that was restored from only some of its rows may lack any source, batch or reject. No report may be made
// from it, and no change: the rows of that would replace the true ones, which a repair may yet bring back.

// Miss says why rows have been left out.
func (e *Edit) Miss(why error) { e.next.missing = why }

// Missing returns that, or nil if the registry is whole.
func (r *Registry) Missing() error { return r.missing }

// Missing is the Registry's.
func (e *Edit) Missing() error { return e.next.missing }

// Touches reports whether a delivery reads or changes anything in a registry.
func (d Delivery) Touches() bool {
	return d.Batch > 0 || d.Replaces != nil ||
		len(d.Vouches)+len(d.Hearsay)+len(d.Rejects)+len(d.Retried)+len(d.Edits)+len(d.Deletes) > 0
}
