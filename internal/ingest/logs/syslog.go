package logs

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

var (
	severities = []string{"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"}
	facilities = []string{
		"kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp",
		"ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5",
		"local6", "local7",
	}
	months = []string{"Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"}

	errNotSyslog = errors.New(
		"the line is not syslog: it does not start with a time such as Mar 15 14:20:05 or 2006-03-15T14:20:05Z")

	// deviceStart is how switches and firewalls begin:
	// a sequence number, a host and a mark for an unset clock, all optional, and a time.
	deviceStart = regexp.MustCompile(`^ *(?:(\d*): +)?(?:\d+: +)?(?:([\w.-]+): +)?[*.]?(` +
		`(?:(?:\d{4} )?(?:` + strings.Join(months, "|") +
		`) +\d\d?(?: \d{4})? |\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?)`)
	// earlyClock finds a time near the start of a line, in whatever form.
	earlyClock = regexp.MustCompile(`^.{0,24}\d\d:\d\d:\d\d`)
	// earlyFrame finds the next counted message there, after the last line of one.
	earlyFrame = regexp.MustCompile(`^.{0,24}\d <\d{1,3}>`)

	// spacedTag is a tag with a space in it. Only a pid or a version tells one from the start of a sentence.
	spacedTag = regexp.MustCompile(`^(?:[^:\[\]\n]{1,48}\[\d+\]|[^\s:]+ \d+(?:\.\d+)+):(?: |$)`)
	// tightTag has no space after its colon. Without a pid, it must not be the start of an address or a path.
	tightTag = regexp.MustCompile(`^(?:([^\s:\[\]]{1,48}\[\d+\]):|([A-Za-z][\w./-]{0,47}):[^/\\:\d])`)

	// otherSeverities are names from syslog.h that BusyBox may write.
	otherSeverities = map[string]string{"panic": "emerg", "error": "err", "warn": "warning"}
	// controls are the escapes that rsyslog writes for a tab and the ends of lines.
	controls = map[string]byte{"#011": '\t', "#012": '\n', "#015": '\r'}
)

const (
	noPriority       = -1
	deviceStartBytes = 320
)

// syslogStart is what makes a line syslog: a <PRI>, a time, or both.
type syslogStart struct {
	priority   int
	rfc5424    bool
	time, rest []byte
	// sequence and host are what a network device puts before its time. hostless is set if no host follows that.
	sequence, host []byte
	hostless       bool
	// frame is the size of the message with the count of its bytes before it, or 0 if it has none.
	frame int
}

func parseSyslogStart(b []byte) (s syslogStart, ok bool) {
	s.priority = noPriority
	count, counted, _ := bytes.Cut(b[:min(len(b), len("99999999 <"))], []byte(" "))
	if isNumber(count) && bytes.HasPrefix(counted, []byte("<")) {
		s, ok = parseSyslogStart(b[len(count)+1:])
		s.frame = len(count) + 1 + int(integer(count))
		return s, ok
	}
	end := bytes.IndexByte(b[:min(len(b), len("<191>"))], '>')
	if end > 0 && b[0] == '<' && isNumber(b[1:end]) {
		if s.priority, _ = strconv.Atoi(string(b[1:end])); s.priority >= len(facilities)*len(severities) {
			return s, false
		}
		b = b[end+1:]
		if s.rfc5424 = hasShape(b, "1 - ") || hasShape(b, "1 0000-00-00T00:00:00"); s.rfc5424 {
			b = b[len("1 "):]
		}
	}
	if s.takeUsualTime(b) || s.takeDeviceTime(b) {
		return s, true
	}
	// RFC 3164 takes all that follows a <PRI> with no time for the message.
	s.rest = b
	return s, s.priority != noPriority
}

// takeUsualTime spares most lines the pattern of takeDeviceTime.
func (s *syslogStart) takeUsualTime(b []byte) bool {
	size := 0
	switch {
	case s.rfc5424, hasShape(b, "0000-00-00T00:00:00"):
	case len(b) > len(time.ANSIC) && hasShape(b[10:], " 00:00:00 0000 ") && slices.Contains(months, string(b[4:7])):
		size = len("Mon Mar 15 14:20:05 ") // as OpenWrt's logread has it
	case len(b) < 4 || !slices.Contains(months, string(b[:3])):
		return false
	case hasShape(b[3:], " 00 00:00:00"), hasShape(b[3:], "  0 00:00:00"), hasShape(b[3:], " 0 00:00:00"):
		size = len("Mar 15 ")
	default:
		return false
	}
	clock, rest := until(b[size:], " \n")
	if !s.rfc5424 && (bytes.HasSuffix(clock, []byte(":")) || deviceZone(rest) > 0) {
		return false
	}
	s.time, s.rest = b[:size+len(clock)], bytes.TrimPrefix(rest, []byte(" "))
	return true
}

func (s *syslogStart) takeDeviceTime(b []byte) bool {
	m := deviceStart.FindSubmatch(b[:min(len(b), deviceStartBytes)])
	if m == nil {
		return false
	}
	start, end := len(m[0])-len(m[3]), len(m[0])
	rest := b[end:]
	// On disk, what comes before a time may well be the start of any other text.
	if s.priority == noPriority && start > 0 && m[1] == nil || len(rest) > 0 && !bytes.ContainsAny(rest[:1], ": \n") {
		return false
	}
	end += deviceZone(rest)
	rest, colon := bytes.CutPrefix(b[end:], []byte(":"))
	s.sequence, s.host, s.hostless = m[1], m[2], colon || m[2] != nil
	s.time, s.rest = b[start:end], bytes.TrimPrefix(rest, []byte(" "))
	return true
}

// deviceZone returns the size of " UTC" in " UTC: %LINK-3-UPDOWN", or 0.
// Only the code after it tells a zone from a tag.
func deviceZone(b []byte) int {
	size := bytes.Index(b[:min(len(b), len(" ACWST: %"))], []byte(": %"))
	if size < 2 || b[0] != ' ' || bytes.ContainsFunc(b[1:size], func(r rune) bool { return r < 'A' || r > 'Z' }) {
		return 0
	}
	return size
}

func isSyslog(line []byte) bool {
	_, ok := parseSyslogStart(line)
	return ok
}

func hasPriority(line []byte) bool {
	s, ok := parseSyslogStart(line)
	return ok && s.priority != noPriority
}

func isIndented(line []byte) bool { return len(line) == 0 || line[0] == ' ' || line[0] == '\t' }

// startsMessage also holds for a line in an unknown form, if that has a time:
// it may be from another host than the line before.
func startsMessage(line []byte) bool {
	return !isIndented(line) && (isSyslog(line) || earlyClock.Match(line) && !earlyFrame.Match(line))
}

// continuesSyslog joins any stray line to a message from the wire.
// Daemons that write to disk escape or indent line ends.
func continuesSyslog(record, line []byte) bool {
	return isIndented(line) || !startsMessage(line) && hasPriority(record)
}

func wholeSyslog(t text) int {
	if last := t.lastStart(startsMessage); hasPriority(format.TrimLine(t.b[last:])) {
		return last
	}
	return t.lastStart(func(line []byte) bool { return !isIndented(line) })
}

// afterHost has '<' too, so that a message reads the same when what follows it is cut off.
const afterHost = " \n<"

// splitUnframed finds where the next message starts, in a capture of the wire with nothing between messages.
// So that a message may quote another, the next must be from the same host, and follow no space, colon,
// quote or bracket.
func splitUnframed(b []byte) int {
	first, ok := parseSyslogStart(b)
	if ok && first.frame > 0 {
		return splitCounted(b, first.frame)
	} else if !ok || !first.canBeUnframed() {
		return len(b)
	}
	host, _ := until(first.rest, afterHost)
	for i := len(b) - len(first.rest) + len(host); ; i++ {
		n := bytes.IndexByte(b[i:], '<')
		if n < 0 {
			return len(b)
		}
		i += n
		// The limit keeps the search linear.
		next, ok := parseSyslogStart(b[i:min(len(b), i+512)])
		quoted := bytes.ContainsAny(b[i-1:i], " \t:='\"`([{")
		nextHost, _ := until(next.rest, afterHost)
		if ok && next.canBeUnframed() && bytes.Equal(nextHost, host) && !quoted {
			return i
		}
	}
}

// canBeUnframed reports whether a message is from the wire, and has a host after its time by which to know the next.
func (s *syslogStart) canBeUnframed() bool {
	host, _ := until(s.rest, afterHost)
	return s.priority != noPriority && s.time != nil && !s.hostless && len(host) > 0
}

// syslog reads RFC 5424, RFC 3164, and the latter as daemons write it to disk,
// without <PRI> and perhaps with an ISO time.
func (f *fields) syslog(b []byte) error {
	s, ok := parseSyslogStart(b)
	if !ok {
		return errNotSyslog
	}
	f.text("time", s.time)
	if s.priority != noPriority {
		f.text("severity", f.keep(severities[s.priority%len(severities)]))
		f.text("facility", f.keep(facilities[s.priority/len(severities)]))
	}
	if s.rfc5424 {
		f.rfc5424(s.rest)
		return nil
	}
	if b = s.rest; s.time == nil {
		return f.plain(b)
	}
	f.other("sequence", s.sequence)
	f.text("host", s.host)
	// What a program sends to its local daemon has no host.
	host, rest := until(b, " \n")
	_, _, isPriority := namedPriority(host)
	isTag := bytes.HasSuffix(host, []byte(":")) && !bytes.HasSuffix(host, []byte("::")) ||
		bytes.Contains(host, []byte("]:")) && tightTag.Match(host)
	if !s.hostless && !isTag && (!isPriority || s.priority != noPriority) {
		f.text("host", host)
		b = bytes.TrimLeft(rest, " ")
	}
	if s.priority == noPriority {
		b = f.cutPriority(b)
	}
	tag, message := cutTag(b, s.priority != noPriority && !s.hostless)
	open := bytes.LastIndexByte(tag, '[')
	if open >= 0 && tag[len(tag)-1] == ']' && isNumber(tag[open+1:len(tag)-1]) {
		f.number("pid", tag[open+1:len(tag)-1])
		tag = tag[:open]
	}
	f.text("app", tag)
	f.add("message", format.String, f.unescapeControls(message))
	return nil
}

// namedPriority reads one as BusyBox writes it after the host: daemon.warn.
func namedPriority(word []byte) (facility, severity string, ok bool) {
	before, after, _ := bytes.Cut(word, []byte("."))
	if !slices.Contains(facilities, string(before)) {
		return "", "", false
	}
	severity = cmp.Or(otherSeverities[string(after)], string(after))
	return string(before), severity, slices.Contains(severities, severity)
}

func (f *fields) cutPriority(b []byte) []byte {
	first, rest := word(b)
	facility, severity, ok := namedPriority(first)
	if !ok {
		return b
	}
	f.text("severity", f.keep(severity))
	f.text("facility", f.keep(facility))
	return rest
}

// unescapeControls leaves alone what reads as a number, as in "ticket #012 is closed" or "order #0123".
// rsyslog writes those just as it writes the escapes.
func (f *fields) unescapeControls(message []byte) []byte {
	if !bytes.Contains(message, []byte("#01")) {
		return message
	}
	const size = len("#012")
	start := len(f.made)
	for i := 0; i < len(message); i++ {
		control, isEscape := controls[string(message[i:min(i+size, len(message))])]
		standsAlone := i > 0 && message[i-1] == ' ' &&
			(i+size >= len(message) || strings.IndexByte("0123456789 .,:;)", message[i+size]) >= 0)
		if isEscape && !standsAlone {
			f.made, i = append(f.made, control), i+size-1
		} else {
			f.made = append(f.made, message[i])
		}
	}
	return f.made[start:]
}

// cutTag takes off app[pid]: if it is there. On the wire a tag needs no colon.
func cutTag(b []byte, onWire bool) (tag, message []byte) {
	tag, message = until(b, " \n")
	bare, ok := bytes.CutSuffix(tag, []byte(":"))
	if ok && !bytes.Contains(bare, []byte("]:")) {
		return bare, bytes.TrimPrefix(message, []byte(" "))
	}
	if m := tightTag.FindSubmatch(tag); m != nil {
		tag = b[:len(m[1])+len(m[2])]
		return tag, b[len(tag)+1:]
	}
	if size := len(spacedTag.Find(b)); size > 0 {
		return bytes.TrimRight(b[:size], ": "), b[size:]
	}
	if onWire && len(message) > 1 {
		return tag, message[1:]
	}
	return nil, b
}

// rfc5424 reads what follows the time.
func (f *fields) rfc5424(b []byte) {
	host, b := word(b)
	app, b := word(b)
	process, b := word(b)
	messageID, b := word(b)
	f.text("host", host)
	f.text("app", app)
	if isNumber(process) {
		f.number("pid", process)
	} else {
		f.other("procid", process)
	}
	f.other("msgid", messageID)
	others := len(f.others)
	rest, ok := bytes.CutPrefix(b, []byte("-"))
	if !ok {
		rest, ok = f.structuredData(b)
	}
	if ok && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\n') {
		b = rest
	} else {
		f.others = f.others[:others] // what is no structured data is part of the message
	}
	// rsyslog writes a second space, which in RFC 3164 followed the tag.
	for _, prefix := range [...]string{" ", " ", "\ufeff"} {
		b = bytes.TrimPrefix(b, []byte(prefix))
	}
	f.add("message", format.String, f.unescapeControls(b))
}
