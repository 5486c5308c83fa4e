package pgwire

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A connection's first packets start with one of these, or with a version of the protocol.
const (
	cancelRequest = 80877102
	tlsRequest    = 80877103
	gssRequest    = 80877104
)

const (
	maxStartupBytes = 10_000
	startupTime     = 30 * time.Second
)

// greet takes a connection up to its session, and returns the client's settings by their folded names.
// They are nil if it only came to cancel a statement.
func (s *server) greet(ctx context.Context, c *conn) (map[string]string, error) {
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	default:
		return nil, errorf(tooManyConnections,
			"%d connections have not finished starting, which is the limit; try again", maxStarting)
	}
	raw := c.Conn
	defer time.AfterFunc(startupTime, func() { _ = raw.Close() }).Stop() // the read then fails
	for encrypted := false; ; {
		code, body, err := c.startupPacket()
		switch {
		case err != nil:
			return nil, err
		case code == cancelRequest && len(body) > 4:
			s.cancel(binary.BigEndian.Uint32(body), body[4:])
			return nil, nil
		case code == gssRequest, code == tlsRequest && (s.TLS == nil || encrypted):
			c.out = append(c.out, 'N')
			err = c.flush()
		case code == tlsRequest:
			if c.in.Buffered() > 0 {
				return nil, errorf(protocolViolation, "more was sent before TLS had begun")
			}
			c.out, encrypted = append(c.out, 'S'), true
			if err = c.flush(); err == nil {
				secure := tls.Server(raw, s.TLS)
				c.in.Reset(secure)
				c.Conn, err = secure, secure.HandshakeContext(ctx)
			}
		case code>>16 != 3:
			return nil, errorf(notSupported, "this is version 3 of PostgreSQL's protocol, and not %d", code>>16)
		case s.TLS != nil && !encrypted:
			return nil, errorf(invalidAuthorization,
				"this server takes only TLS; set sslmode to require or verify-full")
		default:
			return startupParameters(c, code, body), s.authenticate(ctx, c)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *conn) startupPacket() (code uint32, body []byte, err error) {
	var header [8]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size < 8 || size > maxStartupBytes {
		return 0, nil, errorf(protocolViolation, "this port speaks PostgreSQL's protocol")
	}
	body, err = c.body(int(size - 8))
	return binary.BigEndian.Uint32(header[4:]), body, err
}

func startupParameters(c *conn, version uint32, body []byte) map[string]string {
	parameters := map[string]string{}
	var unknown []string
	for words := strings.Split(string(body), "\x00"); len(words) > 1 && words[0] != ""; words = words[2:] {
		if strings.HasPrefix(words[0], "_pq_.") {
			unknown = append(unknown, words[0])
		} else {
			parameters[schema.FoldCase(words[0])] = strings.ToValidUTF8(words[1], "\ufffd")
		}
	}
	if version != pgproto3.ProtocolVersion30 || unknown != nil {
		c.send(&pgproto3.NegotiateProtocolVersion{
			NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: unknown,
		})
	}
	// options is a command line, of -c name=value and --name=value,
	// with backslashes before the spaces that belong to a word.
	for word := range strings.FieldsSeq(strings.NewReplacer(`\\`, `\`, `\ `, "\x00").Replace(parameters["options"])) {
		if word = strings.TrimPrefix(strings.TrimPrefix(word, "--"), "-c"); word != "" {
			name, value, _ := strings.Cut(strings.ReplaceAll(word, "\x00", " "), "=")
			parameters[schema.FoldCase(strings.ReplaceAll(name, "-", "_"))] = value
		}
	}
	delete(parameters, "options")
	return parameters
}
