package httpapi

import (
	"net/http"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/otlp"
)

func (a *api) otlpLogRoutes() []route {
	return []route{{http.MethodPost, "/v1/logs", senders(otlpProtocol), nil, a.exporting(otlp.Logs, addLogRecords)}}
}

func addLogRecords(u *db.Upload, r *http.Request, request []byte) error {
	table, err := u.Logs(request, senderOf(r)).Table(otlp.LogTable)
	if err != nil {
		return err
	}
	return otlp.ReadLogs(request, sourceField(r), table)
}
