// Package iceberg describes table files as an Apache Iceberg table of format 2,
// so that other engines can read them where they lie.
//
// A description stands alone: it has one snapshot, and no history. The package does no input or output.
package iceberg

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	formatVersion  = 2
	metadataPrefix = "iceberg/"
	dataPrefix     = "tables/"
)

// Table is a table's rows at one seq.
type Table struct {
	Definition *schema.Table
	// Files must hold no deletes and no replaced rows: readers take every row.
	Files []tablefile.File
	// Order is that of the files, which after an ALTER may not be the definition's.
	// Without it, readers cannot skip files by their keys.
	Order      schema.Order
	Seq        schema.Seq
	At         time.Time
	Properties map[string]string
}

// Object is to be stored under its name.
type Object struct {
	Name    string
	Content []byte
}

// Describe returns new objects with unique names. The last is the metadata, whose URL goes in the catalog.
// url turns an object's name into its URL.
//
// Iceberg has no hidden columns and no JSON type, so _seq is left out, and JSON is text.
func Describe(t Table, url func(name string) string) ([]Object, error) {
	var unique [16]byte
	_, _ = rand.Read(unique[:]) // it never fails
	// The seq will not do as the id, since a fold gives the same seq other files.
	d := description{Table: t, url: url, snapshotID: int64(binary.BigEndian.Uint64(unique[:]) >> 1)}

	manifest := Object{Name: fmt.Sprintf("%s%x.manifest.avro", metadataPrefix, unique)}
	list := Object{Name: fmt.Sprintf("%s%x.list.avro", metadataPrefix, unique)}
	// Trino insists on this form: a version that fits 32 bits, a dash, and hexadecimal digits.
	metadata := Object{Name: fmt.Sprintf("%s00000-%x.metadata.json", metadataPrefix, unique)}

	var err error
	if manifest.Content, err = d.manifest(); err == nil {
		list.Content, err = d.manifestList(manifest)
	}
	if err == nil {
		metadata.Content, err = json.Marshal(d.metadata(list))
	}
	if err != nil {
		return nil, fmt.Errorf("describe %s for Iceberg: %w", t.Definition.Name, err)
	}
	return []Object{manifest, list, metadata}, nil
}

type description struct {
	Table
	url        func(name string) string
	snapshotID int64
}

func (t Table) totals() (rows, bytes int64) {
	for _, f := range t.Files {
		rows, bytes = rows+f.Rows, bytes+f.Bytes
	}
	return rows, bytes
}
