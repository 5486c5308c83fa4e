package iceberg

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Readers find these fields by their ids, which are from Iceberg's specification.
// Optional ones that we never fill are left out.
const (
	manifestSchema = `{"type": "record", "name": "manifest_entry", "fields": [
	{"field-id": 0, "name": "status", "type": "int"},
	{"field-id": 1, "name": "snapshot_id", "type": ["null", "long"], "default": null},
	{"field-id": 3, "name": "sequence_number", "type": ["null", "long"], "default": null},
	{"field-id": 4, "name": "file_sequence_number", "type": ["null", "long"], "default": null},
	{"field-id": 2, "name": "data_file", "type": {"type": "record", "name": "r2", "fields": [
		{"field-id": 134, "name": "content", "type": "int"},
		{"field-id": 100, "name": "file_path", "type": "string"},
		{"field-id": 101, "name": "file_format", "type": "string"},
		{"field-id": 102, "name": "partition", "type": {"type": "record", "name": "r102", "fields": []}},
		{"field-id": 103, "name": "record_count", "type": "long"},
		{"field-id": 104, "name": "file_size_in_bytes", "type": "long"},
		{"field-id": 110, "name": "null_value_counts", "default": null, "type": ["null",
			{"type": "array", "logicalType": "map", "items":
			{"type": "record", "name": "k121_v122", "fields": [{"field-id": 121, "name": "key", "type": "int"},
				{"field-id": 122, "name": "value", "type": "long"}]}}]},
		{"field-id": 125, "name": "lower_bounds", "default": null, "type": ["null",
			{"type": "array", "logicalType": "map", "items":
			{"type": "record", "name": "k126_v127", "fields": [{"field-id": 126, "name": "key", "type": "int"},
				{"field-id": 127, "name": "value", "type": "bytes"}]}}]},
		{"field-id": 128, "name": "upper_bounds", "default": null, "type": ["null",
			{"type": "array", "logicalType": "map", "items":
			{"type": "record", "name": "k129_v130", "fields": [{"field-id": 129, "name": "key", "type": "int"},
				{"field-id": 130, "name": "value", "type": "bytes"}]}}]}]}}]}`

	manifestListSchema = `{"type": "record", "name": "manifest_file", "fields": [
	{"field-id": 500, "name": "manifest_path", "type": "string"},
	{"field-id": 501, "name": "manifest_length", "type": "long"},
	{"field-id": 502, "name": "partition_spec_id", "type": "int"},
	{"field-id": 517, "name": "content", "type": "int"},
	{"field-id": 515, "name": "sequence_number", "type": "long"},
	{"field-id": 516, "name": "min_sequence_number", "type": "long"},
	{"field-id": 503, "name": "added_snapshot_id", "type": "long"},
	{"field-id": 504, "name": "added_files_count", "type": "int"},
	{"field-id": 505, "name": "existing_files_count", "type": "int"},
	{"field-id": 506, "name": "deleted_files_count", "type": "int"},
	{"field-id": 512, "name": "added_rows_count", "type": "long"},
	{"field-id": 513, "name": "existing_rows_count", "type": "long"},
	{"field-id": 514, "name": "deleted_rows_count", "type": "long"}]}`
)

const statusAdded = 1

type manifestEntry struct {
	Status             int32      `avro:"status"`
	SnapshotID         int64      `avro:"snapshot_id"`
	SequenceNumber     schema.Seq `avro:"sequence_number"`
	FileSequenceNumber schema.Seq `avro:"file_sequence_number"`
	File               dataFile   `avro:"data_file"`
}

type dataFile struct {
	// Content is 0 for rows, as against deletes.
	Content     int32              `avro:"content"`
	Path        string             `avro:"file_path"`
	Format      string             `avro:"file_format"`
	Partition   struct{}           `avro:"partition"`
	Rows        int64              `avro:"record_count"`
	Bytes       int64              `avro:"file_size_in_bytes"`
	NullCounts  []perField[int64]  `avro:"null_value_counts"`
	LowerBounds []perField[[]byte] `avro:"lower_bounds"`
	UpperBounds []perField[[]byte] `avro:"upper_bounds"`
}

type perField[V any] struct {
	ID    int `avro:"key"`
	Value V   `avro:"value"`
}

type manifestFile struct {
	Path              string     `avro:"manifest_path"`
	Bytes             int        `avro:"manifest_length"`
	PartitionSpecID   int32      `avro:"partition_spec_id"`
	Content           int32      `avro:"content"`
	SequenceNumber    schema.Seq `avro:"sequence_number"`
	MinSequenceNumber schema.Seq `avro:"min_sequence_number"`
	SnapshotID        int64      `avro:"added_snapshot_id"`
	AddedFiles        int        `avro:"added_files_count"`
	ExistingFiles     int        `avro:"existing_files_count"`
	DeletedFiles      int        `avro:"deleted_files_count"`
	AddedRows         int64      `avro:"added_rows_count"`
	ExistingRows      int64      `avro:"existing_rows_count"`
	DeletedRows       int64      `avro:"deleted_rows_count"`
}

func (d description) manifest() ([]byte, error) {
	entries := make([]manifestEntry, len(d.Files))
	for i, f := range d.Files {
		file := dataFile{Path: d.url(dataPrefix + f.Name), Format: "PARQUET", Rows: f.Rows, Bytes: f.Bytes}
		file.addBounds(d.Table, f)
		entries[i] = manifestEntry{
			Status: statusAdded, SnapshotID: d.snapshotID, SequenceNumber: d.Seq, FileSequenceNumber: d.Seq, File: file,
		}
	}
	columns, err := json.Marshal(schemaOf(d.Definition))
	if err != nil {
		return nil, err
	}
	return encodeAvro(manifestSchema, entries, map[string]string{
		"schema": string(columns), "schema-id": "0", "partition-spec": "[]", "partition-spec-id": "0",
		"content": "data",
	})
}

func (d description) manifestList(manifest Object) ([]byte, error) {
	rows, _ := d.totals()
	only := manifestFile{
		Path: d.url(manifest.Name), Bytes: len(manifest.Content),
		SequenceNumber: d.Seq, MinSequenceNumber: d.Seq, SnapshotID: d.snapshotID,
		AddedFiles: len(d.Files), AddedRows: rows,
	}
	return encodeAvro(manifestListSchema, []manifestFile{only}, map[string]string{
		"snapshot-id": strconv.FormatInt(d.snapshotID, 10), "sequence-number": strconv.FormatInt(int64(d.Seq), 10),
	})
}

func encodeAvro[T any](schemaJSON string, records []T, properties map[string]string) ([]byte, error) {
	parsed, err := avro.Parse(schemaJSON)
	if err != nil {
		return nil, err
	}
	header := map[string][]byte{"format-version": []byte(strconv.Itoa(formatVersion))}
	for key, value := range properties {
		header[key] = []byte(value)
	}
	var file bytes.Buffer
	// PyIceberg cannot read a file that names no codec.
	w, err := ocf.NewWriter(&file, parsed, ocf.WithMetadata(header), ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(records) && err == nil; i++ {
		err = w.Encode(&records[i])
	}
	err = errors.Join(err, w.Close())
	return file.Bytes(), err
}
