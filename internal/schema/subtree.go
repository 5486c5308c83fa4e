package schema

import "bytes"

// UnderSQL defines under(path, root), and means what Subtree does.
// The first two tests are for the engine to skip files by.
const UnderSQL = `path >= rtrim(root, '/') AND path < rtrim(root, '/') || '0' AND (path = rtrim(root, ` +
	`'/') OR path >= rtrim(root, '/') || '/')`

// Subtree returns the test that a column is a path, and the two that it is below that.
// What is below is one range, since 0 is the character after the slash.
func Subtree(column Ref, root Value) (itself, first, end Predicate) {
	path := string(bytes.TrimRight(root.Bytes, "/"))
	return Against(column, Eq, TextValue(path)), Against(column, Ge, TextValue(path+"/")), Against(column,
		Lt, TextValue(path+"0"))
}
