package tablefile

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// The first page has a few values that a dictionary would suit, and the others have counters.
func TestSamplesAreNotJudgedByTheirFirstPage(t *testing.T) {
	const each = 256
	rows := schema.NewBatch(schema.Samples)
	for i := range int64(4 * pageRows) {
		value := float64(i*i%1009%7) / 3
		if i >= pageRows {
			value = float64(i/each*1e6 + i%each/2)
		}
		rows.Append([]schema.Value{
			schema.TextValue("m"), schema.TextValue("a"), schema.IntValue(i / each),
			{Type: schema.Timestamp, Word: i % each}, schema.FloatValue(value),
		}, false)
	}
	size := func(table *schema.Table) int64 {
		w, err := openDir(t, t.TempDir()).Create(table)
		if err != nil {
			t.Fatal(err)
		}
		err = w.Write(rows)
		f, finishErr := w.Finish()
		if err != nil || finishErr != nil {
			t.Fatal(err, finishErr)
		}
		return f.Bytes
	}
	other := schema.Samples.Clone()
	other.Columns[schema.SampleValue].Name = "other"
	if own, tried := size(schema.Samples), size(other); own > tried*3/4 {
		t.Errorf("the samples take %d bytes, and by a trial %d", own, tried)
	}
}
