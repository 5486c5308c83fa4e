package httpapi

import (
	"net/http"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/otlp"
)

func (a *api) otlpMetricsRoutes() []route {
	fill := func(u *db.Upload, r *http.Request, request []byte) error {
		sink, err := u.Metrics()
		if err != nil {
			return err
		}
		return otlp.DecodeMetrics(request, sourceField(r), metricSender(r, "opentelemetry"), sink)
	}
	return []route{{http.MethodPost, "/v1/metrics", senders(otlpProtocol), nil, a.exporting(otlp.Metrics, fill)}}
}
