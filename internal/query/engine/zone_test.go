package engine

import (
	"flag"
	"strings"
	"testing"
	"time"
)

var allZones = flag.Bool("zones", false, "compare every time zone with the engine")

func TestClocksAgreeWithEngine(t *testing.T) {
	t.Parallel()
	e, err := Open(Config{MemoryBytes: 1 << 28, ScratchDir: t.TempDir(), SpillBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	names := strings.Fields("america/new_york Australia/Lord_Howe Pacific/Apia America/St_Johns Asia/Gaza -5 5.51 " +
		"UTC+3 <+03>-03 GMT-02:30 Etc/GMT+5")
	if *allZones {
		s, err := e.Session(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		all, _ := s.text("SELECT string_agg(name, $1) FROM pg_timezone_names()", " ")
		names = strings.Fields(string(all))
		s.Close()
	}
	for _, name := range names {
		_, err := time.LoadLocation(name)
		if err != nil && *allZones {
			continue
		}
		zone, err := e.Zone(t.Context(), name)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if zone != nil {
			compareClocks(t, e, zone)
		}
	}
}

// compareClocks tries both sides of each change, also 400 years on, and times all over the calendar.
func compareClocks(t *testing.T, e *Engine, zone *Zone) {
	s, err := e.SessionIn(t.Context(), zone)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	var changes []string
	for _, span := range zone.spans {
		changes = append(changes, "'"+time.Unix(span.from, 0).UTC().Format(time.DateTime)+"'")
	}
	rows, err := s.Query(`SELECT epoch_us(shown), epoch_us(shown::VARCHAR::TIMESTAMPTZ) FROM (
		SELECT change + to_microseconds(near) + to_years(later)
		FROM unnest([`+strings.Join(changes, ", ")+
		`]::TIMESTAMP[]) a(change), unnest([-1, 0]) b(near), unnest([0, 400]) c(later)
		UNION ALL FROM range(TIMESTAMP '1970-01-01', TIMESTAMP '2040-01-01', INTERVAL 173 HOUR)
		UNION ALL FROM range(TIMESTAMP '0001-01-01', TIMESTAMP '9999-12-31', INTERVAL 997 DAY)) t(shown)`, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	count := 0
	for ; rows.Next(); count++ {
		if shown, want := rows.Int(0), rows.Int(1); zone.instant(shown) != want {
			t.Errorf("%s in %s: off by %d µs", time.UnixMicro(shown).UTC(), zone, zone.instant(shown)-want)
			return
		}
	}
	if rows.Err() != nil || count == 0 {
		t.Errorf("%s: %d times, %v", zone, count, rows.Err())
	}
}
