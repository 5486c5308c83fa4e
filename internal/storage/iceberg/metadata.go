package iceberg

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// noPartitionID is the last partition field's id where there is none, since they count from 1000.
const noPartitionID = 999

// The schema, the partition spec and the sort order each have the id 0. The last two are empty.
type metadata struct {
	FormatVersion      int                  `json:"format-version"`
	UUID               string               `json:"table-uuid"`
	Location           string               `json:"location"`
	LastSequenceNumber schema.Seq           `json:"last-sequence-number"`
	LastUpdatedMillis  int64                `json:"last-updated-ms"`
	LastColumnID       int                  `json:"last-column-id"`
	CurrentSchemaID    int                  `json:"current-schema-id"`
	Schemas            [1]tableSchema       `json:"schemas"`
	DefaultSpecID      int                  `json:"default-spec-id"`
	PartitionSpecs     [1]partitionSpec     `json:"partition-specs"`
	LastPartitionID    int                  `json:"last-partition-id"`
	DefaultSortOrderID int                  `json:"default-sort-order-id"`
	SortOrders         [1]sortOrder         `json:"sort-orders"`
	Properties         map[string]string    `json:"properties"`
	CurrentSnapshotID  int64                `json:"current-snapshot-id"`
	Snapshots          [1]snapshot          `json:"snapshots"`
	SnapshotLog        [1]snapshotLogEntry  `json:"snapshot-log"`
	Refs               map[string]reference `json:"refs"`
}

type tableSchema struct {
	Type   string  `json:"type"`
	ID     int     `json:"schema-id"`
	Fields []field `json:"fields"`
}

type field struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	// Type is a name, or a listType.
	Type any `json:"type"`
	// Required stays false, even for NOT NULL. Spark refuses a required column that an older file lacks.
	Required bool `json:"required"`
}

type partitionSpec struct {
	ID     int         `json:"spec-id"`
	Fields [0]struct{} `json:"fields"`
}

type sortOrder struct {
	ID     int         `json:"order-id"`
	Fields [0]struct{} `json:"fields"`
}

type snapshotLogEntry struct {
	ID     int64 `json:"snapshot-id"`
	Millis int64 `json:"timestamp-ms"`
}

type snapshot struct {
	snapshotLogEntry
	SequenceNumber schema.Seq        `json:"sequence-number"`
	SchemaID       int               `json:"schema-id"`
	ManifestList   string            `json:"manifest-list"`
	Summary        map[string]string `json:"summary"`
}

type reference struct {
	SnapshotID int64  `json:"snapshot-id"`
	Type       string `json:"type"`
}

var typeNames = map[schema.Type]string{
	schema.Boolean: "boolean", schema.BigInt: "long", schema.Double: "double",
	schema.Text: "string", schema.Timestamp: "timestamptz", schema.JSON: "string",
	schema.Date: "date", schema.UUID: "uuid", schema.Bytea: "binary",
}

type listType struct {
	Type     string `json:"type"`
	ID       int    `json:"element-id"`
	Element  any    `json:"element"`
	Required bool   `json:"element-required"`
}

// typeOf returns that of the field with an id.
func typeOf(t schema.Type, id int) any {
	switch {
	case t.IsList():
		return listType{Type: "list", ID: tablefile.ItemID(id), Element: typeOf(t.Item(), id)}
	case t.IsDecimal():
		return fmt.Sprintf("decimal(%d, %d)", t.Precision(), t.Scale())
	}
	return typeNames[t]
}

// lastID returns the highest that the table has given, so that it never falls.
func lastID(t *schema.Table) (last int) {
	for i, c := range t.Columns {
		if last = max(last, tablefile.FieldID(t, i)); c.Type.IsList() {
			last = tablefile.ItemID(tablefile.FieldID(t, i))
		}
	}
	return last
}

func schemaOf(t *schema.Table) tableSchema {
	s := tableSchema{Type: "struct"}
	for i, c := range t.Visible() {
		id := tablefile.FieldID(t, i)
		s.Fields = append(s.Fields, field{ID: id, Name: c.Name, Type: typeOf(c.Type, id)})
	}
	return s
}

func (d description) metadata(manifestList Object) metadata {
	columns := schemaOf(d.Definition)
	location := d.url(fmt.Sprintf("%st%d", metadataPrefix, d.Definition.FirstID()))
	// This keeps Spark's PURGE and its clean-ups away from files that are ours to delete.
	properties := map[string]string{"gc.enabled": "false"}
	maps.Copy(properties, d.Properties)
	rows, bytes := d.totals()
	taken := snapshotLogEntry{ID: d.snapshotID, Millis: d.At.UnixMilli()}
	return metadata{
		FormatVersion:      formatVersion,
		UUID:               uuidOf(location),
		Location:           location,
		LastSequenceNumber: d.Seq,
		LastUpdatedMillis:  taken.Millis,
		LastColumnID:       lastID(d.Definition),
		Schemas:            [1]tableSchema{columns},
		LastPartitionID:    noPartitionID,
		Properties:         properties,
		CurrentSnapshotID:  taken.ID,
		SnapshotLog:        [1]snapshotLogEntry{taken},
		Refs:               map[string]reference{"main": {SnapshotID: taken.ID, Type: "branch"}},
		Snapshots: [1]snapshot{{
			snapshotLogEntry: taken,
			SequenceNumber:   d.Seq,
			ManifestList:     d.url(manifestList.Name),
			Summary: map[string]string{
				"operation":              "overwrite",
				"total-data-files":       strconv.Itoa(len(d.Files)),
				"total-records":          strconv.FormatInt(rows, 10),
				"total-files-size":       strconv.FormatInt(bytes, 10),
				"total-delete-files":     "0",
				"total-position-deletes": "0",
				"total-equality-deletes": "0",
			},
		}},
	}
}

// uuidOf returns a UUID of version 8 that depends only on the location: Spark refuses a table whose UUID has changed.
func uuidOf(location string) string {
	b := sha256.Sum256([]byte(location))
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}
