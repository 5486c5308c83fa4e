package query

// Lasting reports whether it is certain that more data takes no row away, nor changes the columns at some places.
func (a *Answer) Lasting(places []int) bool {
	return a.snapshot.query.tree.Lasting(a.snapshot.lookup, places)
}
