package httpapi

import (
	"mime"
	"net/http"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/otlp"
)

var otlpProtocol = &protocol{refuse: func(w http.ResponseWriter, r *http.Request, status int, e client.Error) {
	encoding, _ := otlpEncoding(r)
	code, known := grpcCodes[status]
	if !known {
		code = grpcCodes[http.StatusBadRequest]
	}
	writeBytes(w, status, string(encoding), otlp.Status(encoding, code, e.Message))
}}

var grpcCodes = map[int]int64{
	http.StatusBadRequest: 3, http.StatusForbidden: 7, http.StatusRequestEntityTooLarge: 8,
	http.StatusServiceUnavailable: 14, http.StatusUnauthorized: 16,
}

// otlpEncoding returns JSON with an error, for its reply.
func otlpEncoding(r *http.Request) (otlp.Encoding, error) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	e := otlp.Encoding(mediaType)
	if e == otlp.Protobuf || e == otlp.JSON {
		return e, nil
	}
	return otlp.JSON, badRequest("Content-Type %s is not %s or %s",
		refusal.Excerpt(mediaType), otlp.Protobuf, otlp.JSON)
}

// exporting returns the handler of a signal. fill is as for collect, but always gets protobuf.
func (a *api) exporting(signal otlp.Signal, fill func(u *db.Upload, r *http.Request, request []byte) error) handler {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		encoding, err := otlpEncoding(r)
		if err != nil {
			return nil, err
		}
		receipt, err := a.collect(r, otlpProtocol, func(u *db.Upload, body []byte) error {
			request, err := signal.AsProtobuf(encoding, body)
			if err != nil {
				return badRequest("%w", err)
			}
			return fill(u, r, request)
		})
		if err == nil {
			writeBytes(w, http.StatusOK, string(encoding), signal.Reply(encoding, receipt.Rejected, rejectsOf(receipt)))
		}
		return nil, err
	}
}
