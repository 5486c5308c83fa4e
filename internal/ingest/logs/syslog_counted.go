package logs

import (
	"bytes"
	"math"
)

// splitCounted finds the message after one that has its length before it. That length is of the bytes as they were
// sent. It is off once they have been decoded or have lost a CR, so the nearest message counts.
func splitCounted(b []byte, frame int) int {
	if frame == len(b) {
		return frame
	}
	frame = min(frame, len(b))
	if frameOf(b[frame:]) > 0 && !bytes.ContainsFunc(b[:frame], func(r rune) bool { return r == '\n' || r > '~' }) {
		return frame
	}
	earliest := frame
	if bytes.ContainsAny(b[:frame], "\n\ufffd") { // only those can stand for more
		earliest = bytes.IndexByte(b, '<')
	}
	for off := 0; frame-off >= earliest || frame+off < len(b); off++ {
		if frame-off >= earliest && frameOf(b[frame-off:]) > 0 {
			return startOfCount(b, frame-off)
		} else if frame+off < len(b) && frameOf(b[frame+off:]) > 0 {
			return startOfCount(b, frame+off)
		}
	}
	return len(b)
}

// startOfCount takes the place of some digit of a count. As the message before may end in digits, it goes by the
// count that comes nearest to the message after.
func startOfCount(b []byte, at int) int {
	for frameOf(b[at-1:]) > 0 {
		at--
	}
	next := at + bytes.IndexByte(b[at:], ' ')
	for next < len(b) && frameOf(b[next:]) == 0 {
		next++
	}
	best, least := at, math.MaxInt
	for i := at; isDigit(b[i]); i++ {
		end := i + frameOf(b[i:])
		miss := max(end-next, next-end)
		if end == len(b) || end < len(b) && frameOf(b[end:]) > 0 { // what came between was quoted
			miss = 0
		}
		if miss < least && b[i] != '0' {
			best, least = i, miss
		}
	}
	return best
}

// frameOf returns the size, with its count, of the message that b starts with, or 0.
func frameOf(b []byte) int {
	if len(b) == 0 || !isDigit(b[0]) {
		return 0
	}
	s, ok := parseSyslogStart(b[:min(len(b), 512)])
	if !ok {
		return 0
	}
	return s.frame
}
