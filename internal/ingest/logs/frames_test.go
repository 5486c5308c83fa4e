package logs

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func framesOf(r io.Reader) (frames []string) {
	for buffered := bufio.NewReaderSize(r, 16); ; {
		f, err := ReadFrame(buffered)
		switch {
		case err != nil:
			return frames
		case f.Problem != nil:
			frames = append(frames, fmt.Sprintf("%d bytes: %v", len(f.Text), f.Problem))
		default:
			frames = append(frames, string(f.Text))
		}
	}
}

func TestFrames(t *testing.T) {
	long, tooLong := strings.Repeat("x", MaxFrameBytes), "65536 bytes: "+ErrLongFrame.Error()
	for wire, want := range map[string][]string{
		"<1>a\n<2>b\r\n<3>c\x00<4>d":    {"<1>a", "<2>b", "<3>c", "<4>d"},
		"6 <1>a\nb5 <2>c\n<3>d\n4 <4>e": {"<1>a\nb", "<2>c", "<3>d", "<4>e"},
		"12: up\n3 down\n0 <\n7\n":      {"12: up", "3 down", "0 <", "7"},
		"9 <1>a":                        {"4 bytes: " + ErrCutFrame.Error()},
		"<" + long + "\n<1>a\n":         {tooLong, "<1>a"},
		"65537 <" + long + "4 <1>a":     {tooLong, "<1>a"},
		"999999999 <" + long:            {tooLong},
	} {
		if got := framesOf(strings.NewReader(wire)); !slices.Equal(got, want) {
			t.Errorf("%.40q: got %.60q, want %q", wire, got, want)
		}
	}
}

// FuzzFrames holds that it does not matter how the bytes arrive, and that any message can be counted.
func FuzzFrames(f *testing.F) {
	f.Add("<13>1 - host app - - [a b=\"c\"] hi\n17 <1>Mar 15 14:20:05\x0012 ")
	f.Add("1 <99999999999 <\r\n")
	dialect, _ := New("syslog", "", "")
	f.Fuzz(func(t *testing.T, wire string) {
		whole := framesOf(strings.NewReader(wire))
		if slowly := framesOf(iotest.OneByteReader(strings.NewReader(wire))); !slices.Equal(whole, slowly) {
			t.Fatalf("got %q at once, and %q byte by byte", whole, slowly)
		}
		for _, text := range whole {
			dialect.Parser()([]byte(text))
		}
		message := "<" + wire[:min(len(wire), 1000)] + "."
		got := framesOf(strings.NewReader(fmt.Sprintf("%d %s<1>a\n", len(message), message)))
		if !slices.Equal(got, []string{message, "<1>a"}) {
			t.Fatalf("%q came as %q", message, got)
		}
	})
}
