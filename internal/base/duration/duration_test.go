package duration

import "testing"

func TestParseAndApprox(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "200ms": "200 ms", "1500ms": "1.5s", "20m": "20m", "1h30m10s": "1h 30m", "30d": "30d",
		"2y": "2y", "1y5d": "1y 5d",
		"1.5d": "1d 12h", "2d21h": "2d 21h", "400d": "1y 35d",
		"": "", "5": "", "-1s": "", "-1d": "", "1d-1h": "", "NaNd": "", "1e9d": "", "soon": "",
	} {
		d, err := Parse(text)
		if (err != nil) != (want == "") || err == nil && Approx(d) != want {
			t.Errorf("%q gave %s, %v; want %q", text, Approx(d), err, want)
		}
		back, err := Parse(Exact(d))
		if back != d || err != nil {
			t.Errorf("%q was written as %q: %v", text, Exact(d), err)
		}
	}
}
