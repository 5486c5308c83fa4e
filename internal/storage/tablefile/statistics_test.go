package tablefile

import (
	"bytes"
	"math"
	"os"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// TestStatisticsLetNoReaderSkipARow has a page with NULLs, and a NaN, which no range of doubles holds.
func TestStatisticsLetNoReaderSkipARow(t *testing.T) {
	s := sample{Dir: openDir(t, t.TempDir()), table: parse(t, "k BIGINT PRIMARY KEY, words TEXT, x DOUBLE")}
	s.rows = schema.NewBatch(s.table)
	for i, x := range []schema.Value{schema.FloatValue(1), {}, schema.FloatValue(math.NaN()), {}} {
		s.rows.Append([]schema.Value{schema.IntValue(int64(i)), {}, x}, false)
	}
	s.store(t)
	_, err := s.lookUp(0, 0)
	must(t, err)
	content, err := os.ReadFile(s.Path(s.file))
	must(t, err)
	chunk := s.finder.open[s.file.Name].parquet.Metadata().RowGroups[0].Columns[2].MetaData
	var header format.PageHeader
	reader := new(thrift.CompactProtocol).NewReader(bytes.NewReader(content[chunk.DataPageOffset:]))
	must(t, thrift.NewDecoder(reader).Decode(&header))
	for _, statistics := range []format.Statistics{chunk.Statistics, header.DataPageHeaderV2.V.Statistics} {
		if statistics.NullCount != 2 || statistics.MinValue != nil || statistics.MaxValue != nil {
			t.Errorf("the statistics are %+v", statistics)
		}
	}
}
