package otlp

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Encoding is one of the protocol's two, by its media type. A reply is in that of its request.
type Encoding string

// The encodings.
const (
	Protobuf Encoding = "application/x-protobuf"
	JSON     Encoding = "application/json"
)

// Signal is a kind of data: logs, or metrics.
type Signal struct {
	request message
	// rejected is the name in JSON of the count in a partial_success.
	rejected string
}

// AsProtobuf returns a request as the signal's decoder takes it.
func (s Signal) AsProtobuf(e Encoding, body []byte) ([]byte, error) {
	if e == JSON {
		return s.request.fromJSON(body)
	}
	return body, nil
}

// Reply returns the reply to a request that was stored, but for so many items.
func (s Signal) Reply(e Encoding, rejected int64, why string) []byte {
	switch {
	case rejected == 0 && e == JSON:
		return []byte("{}")
	case rejected == 0:
		return nil
	case e == JSON:
		return fmt.Appendf(nil, `{"partialSuccess":{"%s":"%d","errorMessage":%s}}`, s.rejected, rejected, quote(why))
	}
	return appendBytes(nil, 1, numberAndText(rejected, why))
}

// Status returns the body of a refusal, with one of gRPC's codes.
func Status(e Encoding, code int64, why string) []byte {
	if e == JSON {
		return fmt.Appendf(nil, `{"code":%d,"message":%s}`, code, quote(why))
	}
	return numberAndText(code, why)
}

func quote(text string) []byte { return schema.AppendJSONString(nil, charset.Mend([]byte(text))) }

func numberAndText(number int64, text string) []byte {
	b := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(number))
	return appendBytes(b, 2, charset.Mend([]byte(text)))
}
