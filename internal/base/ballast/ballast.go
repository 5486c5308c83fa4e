// Package ballast has the garbage collector run less often while the heap is small.
package ballast

// New returns memory that counts as live, so that as much more garbage may gather. It is never touched, and so takes
// none itself. It is in pieces, since the runtime clears the whole of one that overlaps any memory that it has used.
func New(bytes int) [][]byte {
	const piece = 1 << 20
	pieces := make([][]byte, bytes/piece)
	for i := range pieces {
		pieces[i] = make([]byte, piece)
	}
	return pieces
}
