package tablefile

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Each series is that of many hosts, one after another. The last two change their ways after the trial.
func TestSeriesAreSmallAndComeBackWhole(t *testing.T) {
	t.Parallel()
	const rows, rowsPerHost = 9*pageRows + 1, 400
	var random *rand.Rand
	var level float64
	walk := func(i int) float64 {
		if level = min(100, max(0, level+random.NormFloat64())); i%rowsPerHost == 0 {
			level = 100 * random.Float64()
		}
		return level
	}
	double := func(f float64) int64 { return int64(math.Float64bits(f)) }
	for _, series := range []struct {
		name, kind  string
		bytesPerRow float64
		value       func(i int) int64
	}{
		{"times", "TIMESTAMPTZ", 0.06, func(i int) int64 { return 17e14 + int64(i%rowsPerHost)*1e7 }},
		{"gauges", "BIGINT", 0.35, func(i int) int64 { return int64(walk(i)) }},
		{"steps", "BIGINT", 0.12, func(i int) int64 { return int64(i%rowsPerHost/10*1000 + i/rowsPerHost) }},
		{"codes", "BIGINT", 0.3, func(int) int64 { return []int64{200, 404, 500, math.MinInt64}[random.IntN(4)] }},
		{"whole", "DOUBLE", 0.75, func(i int) int64 { return double(math.Round(walk(i))) }},
		{"tenths", "DOUBLE", 1.4, func(i int) int64 { return double(math.Round(walk(i)*10) / 10) }},
		{"noise", "DOUBLE", 7.1, func(i int) int64 { return double(1 + walk(i) + random.Float64()) }},
		{"overflows", "BIGINT", 8, func(i int) int64 { return int64(walk(i)) + int64(i/pageRows)*random.Int64() }},
		{"outgrows", "DOUBLE", 8, func(i int) int64 { return double(float64(i%3 + i/pageRows*random.IntN(1e9))) }},
	} {
		for _, nulls := range []bool{false, true} {
			random = rand.New(rand.NewPCG(1, 2))
			s := sample{Dir: openDir(t, t.TempDir())}
			s.table = parse(t, "k BIGINT PRIMARY KEY, words TEXT, x "+series.kind)
			s.rows = schema.NewBatch(s.table)
			for i := range rows {
				x := schema.Value{Type: s.table.Columns[2].Type, Word: series.value(i)}
				if nulls && (i < pageRows || i%5 == 0) {
					x = schema.Value{}
				}
				s.rows.Append([]schema.Value{schema.IntValue(int64(i)), {}, x}, false)
			}
			s.store(t)
			all, err := s.scan()
			found, lookUpErr := s.lookUp(pageRows-700, 2*pageRows+700)
			must(t, errors.Join(err, lookUpErr))
			s.want(t, all, 0, rows)
			s.want(t, found, pageRows-700, 2*pageRows+701)
			size := s.finder.open[s.file.Name].parquet.Metadata().RowGroups[0].Columns[2].MetaData.TotalCompressedSize
			got := float64(size) / rows
			if !nulls && got > series.bytesPerRow {
				t.Errorf("%s take %.2f bytes each, want at most %v", series.name, got, series.bytesPerRow)
			}
		}
	}
}

func TestFilesForTrinoHaveNoSplitBytes(t *testing.T) {
	for _, forTrino := range []bool{false, true} {
		random := rand.New(rand.NewPCG(1, 2))
		s := sample{Dir: openDir(t, t.TempDir()), table: parse(t, "k BIGINT PRIMARY KEY, words TEXT, x DOUBLE")}
		s.ForTrino, s.rows = forTrino, schema.NewBatch(s.table)
		for i := range int64(sampleRows) {
			s.rows.Append([]schema.Value{schema.IntValue(i), {}, schema.FloatValue(1 + random.Float64())}, false)
		}
		s.store(t)
		_, err := s.lookUp(0, 0)
		must(t, err)
		used := s.finder.open[s.file.Name].parquet.Metadata().RowGroups[0].Columns[2].MetaData.Encoding
		if slices.Contains(used, format.ByteStreamSplit) == forTrino {
			t.Errorf("with ForTrino %t it has %v", forTrino, used)
		}
	}
}
