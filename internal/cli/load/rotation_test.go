package load_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRepeatedHourIsCarriedFromFileToFile(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	c := serve(t, nil)
	// Each case is loads of files, given as name=times. The clocks went back at 01:00 UTC.
	for i, s := range []struct {
		loads []string
		want  string
	}{
		{[]string{"a.log.1=02:50 a.log=02:10"}, "00:50 01:10"},
		{[]string{"a.log=02:20 a.log.1=02:10 a.log.10.gz=02:40 a.log.2.gz=02:50"}, "00:40 00:50 01:10 01:20"},
		{[]string{"a.log=02:10 a.log-20231028=01:50 a.log-20231029=02:50"}, "23:50 00:50 01:10"},
		{[]string{"a-2023-10-29.log=02:50 a.log=02:10"}, "00:50 01:10"},
		{[]string{"a.log=02:50,02:10", "a.log=02:50,02:10,02:55"}, "00:50 01:10 01:55"},
		{[]string{"a.log.1=02:50 a.log=02:10", "a.log=02:10,02:20"}, "00:50 01:10 01:20"},
		{[]string{"a.log=02:50", "a.log=02:10", "a.log=02:10,02:20"}, "00:50 01:10 01:20"},
		{[]string{"a.log=02:10,02:50", "a.log=02:10,02:50,02:55"}, "00:10 00:50 00:55"},
		// The logs of other machines say nothing of each other.
		{[]string{"web1.log=02:50 web2.log=02:10 10.0.0.2=02:51 10.0.0.1=02:11"}, "00:10 00:11 00:50 00:51"},
	} {
		d := newDesk(t, c, fmt.Sprint("t", i), "json")
		d.options.Times.Zone = paris
		for _, files := range s.loads {
			var paths []string
			for file := range strings.FieldsSeq(files) {
				name, times, _ := strings.Cut(file, "=")
				var text strings.Builder
				for clock := range strings.SplitSeq(times, ",") {
					fmt.Fprintf(&text, `{"time":"2023-10-29 %s:00"}`+"\n", clock)
				}
				paths = append(paths, d.write(name, text.String()))
			}
			run(t, c, d.options, paths...)
		}
		d.has("string_agg(strftime(time, '%H:%M'), ' ' ORDER BY time)", s.want)
	}
}
