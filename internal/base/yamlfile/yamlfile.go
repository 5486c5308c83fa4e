// Package yamlfile reads configuration files strictly, with errors that name their line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Read gives a file's one document to read, unless the file is empty.
func Read(path string, read func(root *yaml.Node) error) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var document, another yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	case !errors.Is(decoder.Decode(&another), io.EOF) &&
		(len(another.Content) == 0 || another.Content[0].Tag != "!!null"):
		return fmt.Errorf("%s: it has more than one document", path)
	case document.Content[0].Tag == "!!null": // as after --- and comments
		return nil
	}
	if err := read(document.Content[0]); err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	return nil
}

// ErrorAt is fmt.Errorf with a node's line.
func ErrorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", n.Line, fmt.Errorf(format, args...))
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// EachKey visits a mapping whose keys must be among known, unless that is nil.
func EachKey(n *yaml.Node, known []string, visit func(key, value *yaml.Node) error) error {
	if n = resolved(n); n.Kind != yaml.MappingNode {
		return ErrorAt(n, "this should be lines of key: value")
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if known != nil && !slices.Contains(known, key.Value) {
			name := key.Value
			if end := strings.IndexAny(name, ":= "); end >= 0 {
				name = name[:end+1] + "…" // what follows was meant for a value, which may be a secret
			}
			return ErrorAt(key, "unknown key %q; the keys here are %s", name, strings.Join(known, ", "))
		}
		if seen[key.Value] {
			return ErrorAt(key, "%s is given twice", key.Value)
		}
		seen[key.Value] = true
		if err := visit(key, resolved(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// EachItem visits the list that is a key's value. The noun is what it lists.
func EachItem(key, value *yaml.Node, noun string, visit func(item *yaml.Node) error) error {
	if value.Kind != yaml.SequenceNode {
		return ErrorAt(key, "%s is a list, in which each %s starts with a dash", key.Value, noun)
	}
	for _, item := range value.Content {
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

// Scalar returns a value as it was written, so that 010 and no stay what they are.
func Scalar(name string, n *yaml.Node) (string, error) {
	switch n = resolved(n); {
	case n.Kind != yaml.ScalarNode:
		return "", ErrorAt(n, "%s takes one value; if that has brackets or braces, put it in quotes", name)
	case n.Tag == "!!null" && n.Value == "":
		return "", ErrorAt(n, "%s has no value", name)
	}
	return n.Value, nil
}

// Set gives a key's one value to set, and adds the key and its line to an error of that.
func Set(key, value *yaml.Node, set func(name, text string) error) error {
	text, err := Scalar(key.Value, value)
	if err != nil {
		return err
	}
	if err := set(key.Value, text); err != nil {
		return ErrorAt(key, "%s: %w", key.Value, err)
	}
	return nil
}
