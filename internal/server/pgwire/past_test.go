package pgwire_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAsOf(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.connect()
	const format = "2006-01-02 15:04:05.999999+00"
	bySeq, byTime := fmt.Sprint(s.db.Seq()), time.Now().UTC().Format(format)
	c.exec("UPDATE activity SET value = 'busy'; ALTER TABLE activity ADD cpus BIGINT DEFAULT 4")
	for _, then := range []string{bySeq, "'" + byTime + "'"} {
		c.exec("SET hitherto.as_of = " + then)
		c.expect("SELECT a.*, 7 / 2 FROM activity a WHERE mach_id = 'm1'", "m1|idle|2006-03-15 20:20:05+00|3")
		c.expect("BEGIN; SELECT now() <= '"+byTime+"', 'now'::timestamptz = now()", "t|t")
		c.exec("COMMIT")
		c.refused("DELETE FROM activity", "22023")
		c.exec("RESET hitherto.as_of")
		c.expect("SELECT value, cpus FROM activity WHERE mach_id = 'm1'", "busy|4")
	}
	c.exec("SET hitherto.as_of = '-2d'")
	if e := c.refused("SELECT count(*) FROM activity", "72000"); !strings.Contains(e.Message, "can go back only to") {
		t.Error(e.Message)
	}
	c.expect("SELECT count(*) > 0 FROM pg_class", "t")
	c.refused("SET hitherto.as_of = 'soon'", "22023")
}

func TestChanges(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.connect()
	since := int64(s.db.Seq())
	c.exec("UPDATE activity SET value = 'busy' WHERE mach_id = 'm1'; DELETE FROM activity WHERE mach_id = 'm2'")
	c.expect(fmt.Sprintf("SELECT mach_id, value, _op, _seq - %d FROM changes('activity', %[1]d) ORDER BY 1", since),
		"m1|busy|upsert|1;m2|∅|delete|1")
	for after, want := range map[int64]int{since: 2, since + 1: 0} {
		var count int
		err := c.QueryRow(t.Context(), "SELECT count(c.*) FROM changes('activity', $1) c", after).Scan(&count)
		if err != nil || count != want {
			t.Errorf("there are %d changes since %d: %v", count, after, err)
		}
	}
	c.refused("SELECT * FROM changes('activity')", "42601")
}
