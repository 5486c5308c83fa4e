package pgvalue

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// pgx reads our numerics, and so is a second opinion on them.
func TestBinaryFormatKeepsValues(t *testing.T) {
	c := NewCodec()
	for oid, texts := range map[uint32][]string{
		pgtype.NumericOID:    {"0", "1", "-1.50", "10000", "0.00001", "123456789012345678901234.5678", "NaN"},
		pgtype.Int2OID:       {"-32768"},
		pgtype.Int8OID:       {"9223372036854775807"},
		pgtype.DateOID:       {"2024-02-29", "-infinity"},
		pgtype.JSONBOID:      {`{"a": 1.10}`},
		pgtype.TextArrayOID:  {"{}", `{a,NULL,"NULL","b c",""}`},
		pgtype.JSONBArrayOID: {`{1.10,"null",NULL}`},
	} {
		for _, text := range texts {
			data, err := c.appendBinary(nil, oid, []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			p, err := c.Param(oid, true, data)
			if err != nil || p.Text != text {
				t.Errorf("%s comes back as %s, %v", text, p.Text, err)
			}
		}
	}
}

func TestBrokenParametersAreRefused(t *testing.T) {
	c := NewCodec()
	array, _ := c.appendBinary(nil, pgtype.Int4ArrayOID, []byte("{1,2}"))
	for oid, data := range map[uint32][]byte{
		pgtype.TextOID: {0xff}, pgtype.VarcharOID: {'a', 0}, pgtype.Int8OID: {1, 2, 3},
		pgtype.Int4ArrayOID: array[:len(array)-1], pgtype.Int8ArrayOID: array[:len(array)-8],
	} {
		if p, err := c.Param(oid, true, data); err == nil {
			t.Errorf("%x of type %d is read as %q", data, oid, p.Text)
		}
	}
}

func TestIntervalStyles(t *testing.T) {
	for _, c := range []struct{ engine, postgres, iso string }{
		{"00:00:00", "00:00:00", "PT0S"},
		{"1 year 2 months", "1 year 2 mons", "P1Y2M"},
		{"-1 day 100:00:00.5", "-1 days +100:00:00.5", "P-1DT100H0.5S"},
		{"3 days -04:10:06", "3 days -04:10:06", "P3DT-4H-10M-6S"},
	} {
		postgres, iso := new(Codec).interval(c.engine), (&Codec{ISOIntervals: true}).interval(c.engine)
		if postgres != c.postgres || iso != c.iso {
			t.Errorf("got %s and %s, want %v", postgres, iso, c)
		}
	}
}

func TestRespelledValuesMeanWhatTheyDoToPostgreSQL(t *testing.T) {
	r := NewRespeller("5.5", time.FixedZone("", 19_800), time.Time{})
	for _, c := range []struct {
		typ        schema.Type
		text, want string
	}{
		{schema.Boolean, " ye", "true"}, {schema.BigInt, "007", "7"}, {schema.Double, ".5", "0.5"},
		{schema.Timestamp, "2026-03-01 09:00:00", "2026-03-01T03:30:00Z"},
		{schema.Timestamp, "2026-03-01 09:00:00.9999999Z", "2026-03-01 09:00:01+00"},
	} {
		got, err := r.Respell(c.typ, []byte(c.text))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.text, got, err, c.want)
		}
	}
	if got, err := r.Respell(schema.BigInt, []byte("1.0")); err == nil {
		t.Errorf("1.0 is read as the integer %s", got)
	}
}
