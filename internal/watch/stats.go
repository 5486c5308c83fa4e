package watch

// Stats counts what a hub has done.
type Stats struct {
	// These are as of now.
	Subscriptions, Watches, Compiled int
	MirrorBytes                      int64

	// Updates counts the changed rows that reached a mirror, and Queries the runs of a watch's query.
	Updates, Queries        int64
	Values, Alive, Degraded int64
	// WatchedSeconds adds up the time of all subscriptions, and OutSeconds that in
	// which they were degraded, or had a value due or being computed. Both are sampled at each tick.
	WatchedSeconds, OutSeconds float64
}

// Stats returns the counts so far.
func (h *Hub) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.stats
	s.Watches, s.Compiled, s.MirrorBytes = len(h.watches), len(h.watches)-len(h.uncompiled), h.mirrorBytes
	return s
}
