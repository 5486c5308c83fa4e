package logs

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"unicode"
	"unicode/utf8"
)

var errNotAccess = errors.New(
	`the line is not in the common or combined log format: client - user [time] "request" status bytes`)

// access reads the common and combined formats of Apache and nginx. A virtual host may come first, and anything last.
func (f *fields) access(b []byte) error {
	// A client chooses its user name, in which servers escape quotes but not brackets.
	end := bytes.Index(b, []byte(`] "`))
	start := bytes.LastIndex(b[:max(0, end)], []byte(" ["))
	if start < 0 {
		return errNotAccess
	}
	who, at, b := b[:start], b[start+len(" ["):end], b[end+len("] "):]
	var virtualHost []byte
	first, rest := word(who)
	if bytes.Count(rest, []byte(" ")) > 1 && hasPort(first) && !bytes.HasSuffix(first, []byte(",")) {
		virtualHost, who = first, rest
	}
	client, proxies, who := cutClient(who)
	ident, user := word(who)
	request, b, isQuoted := f.escaped(b)
	status, b := word(bytes.TrimLeft(b, " "))
	size, b := word(b)
	if !isQuoted || len(user) == 0 || isAbsent(at) || !isNumber(status) && string(status) != "-" ||
		!isNumber(size) && string(size) != "-" {
		return errNotAccess
	}
	f.text("time", at)
	f.text("client", client)
	f.other("virtual_host", virtualHost)
	f.other("proxies", proxies)
	f.other("ident", ident)
	if string(user) != `""` {
		f.text("user_name", f.unescape(user))
	}
	f.request(request)
	f.number("status", status)
	f.number("bytes", size)
	for _, name := range [...]string{"referer", "user_agent"} {
		if !bytes.HasPrefix(b, []byte(`"`)) {
			break
		}
		value, rest, ok := f.escaped(b)
		if !ok {
			return fmt.Errorf("the line is cut short: the quote around its %s is never closed", name)
		}
		f.text(name, value)
		b = bytes.TrimLeft(rest, " ")
	}
	f.other("rest", bytes.TrimSpace(b))
	return nil
}

// cutClient reads an address, or a list as in X-Forwarded-For: the client, and then the proxies.
func cutClient(b []byte) (client, proxies, rest []byte) {
	last, rest := word(b)
	size := len(last)
	for bytes.HasSuffix(last, []byte(",")) && len(rest) > 0 {
		last, rest = word(rest)
		size += 1 + len(last)
	}
	client, proxies, _ = bytes.Cut(b[:size], []byte(","))
	return client, bytes.TrimSpace(proxies), rest
}

// escaped reads the string in quotes that b starts with.
func (f *fields) escaped(b []byte) (text, rest []byte, ok bool) {
	if _, rest, ok = f.quoted(b, `"\`, `"\`); !ok {
		return nil, b, false
	}
	return f.unescape(b[1 : len(b)-len(rest)-1]), rest, true
}

// unescape undoes \", \\ and \xHH.
// Bytes that are no printable text, as in a TLS handshake, say more as they are written.
func (f *fields) unescape(b []byte) []byte {
	if bytes.IndexByte(b, '\\') < 0 {
		return b
	}
	start := len(f.made)
	for len(b) > 0 {
		if len(b) > 1 && b[0] == '\\' && (b[1] == '"' || b[1] == '\\') {
			f.made, b = append(f.made, b[1]), b[2:]
		} else if r, size := hexRune(b); size > 0 {
			f.made, b = utf8.AppendRune(f.made, r), b[size:]
		} else {
			f.made, b = append(f.made, b[0]), b[1:]
		}
	}
	return f.made[start:]
}

// hexRune reads one character that is written as \xHH for each byte. The size is 0 if b starts with none.
func hexRune(b []byte) (r rune, size int) {
	const width = len(`\xHH`)
	var encoded [utf8.UTFMax]byte
	n := 0
	for ; n < len(encoded) && len(b) >= width && b[0] == '\\' && b[1] == 'x'; n, b = n+1, b[width:] {
		if _, err := hex.Decode(encoded[n:], b[2:width]); err != nil {
			break
		}
	}
	r, size = utf8.DecodeRune(encoded[:n])
	if r == utf8.RuneError || unicode.IsControl(r) {
		return 0, 0
	}
	return r, size * width
}

func hasPort(address []byte) bool {
	_, _, err := net.SplitHostPort(string(address))
	return err == nil
}

// request splits GET /path HTTP/1.1.
// Clients send all sorts of things, and what is no request is kept whole as the path.
func (f *fields) request(b []byte) {
	method, path := word(b)
	if len(path) == 0 || bytes.ContainsFunc(method, func(r rune) bool { return (r < 'A' || r > 'Z') && r != '-' }) {
		f.text("path", b)
		return
	}
	f.text("method", method)
	if i := bytes.LastIndex(path, []byte(" HTTP/")); i >= 0 {
		f.text("path", path[:i])
		f.text("protocol", path[i+1:])
	} else {
		f.text("path", path)
	}
}
