package httpapi

import (
	"mime"
	"net/http"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/loki"
)

var lokiProtocol = &protocol{snappy: isLokiProtobuf, refuse: refuseInText}

func (a *api) lokiRoutes() []route {
	return []route{
		{http.MethodPost, "/loki/api/v1/push", senders(lokiProtocol), nil, a.lokiPush},
		{http.MethodGet, "/ready", probers(lokiProtocol), nil, a.health},
	}
}

// isLokiProtobuf is true of all but JSON, as it is for Loki.
func isLokiProtobuf(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType != "application/json"
}

func (a *api) lokiPush(w http.ResponseWriter, r *http.Request) (any, error) {
	read := loki.ReadJSON
	if isLokiProtobuf(r) {
		read = loki.ReadProtobuf
	}
	receipt, err := a.collect(r, lokiProtocol, func(u *db.Upload, body []byte) error {
		table, err := u.Logs(body, senderOf(r)).Table(loki.Table)
		if err != nil {
			return err
		}
		return read(body, sourceField(r), table)
	})
	return acknowledge(w, receipt, err)
}
