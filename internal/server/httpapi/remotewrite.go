package httpapi

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/remotewrite"
)

var remoteWriteProtocol = &protocol{snappy: func(*http.Request) bool { return true }, refuse: refuseInText}

func (a *api) remoteWriteRoutes() []route {
	return []route{{http.MethodPost, "/api/v1/write", senders(remoteWriteProtocol), nil, a.remoteWrite}}
}

// metricSender returns the source of the series that name none.
func metricSender(r *http.Request, otherwise string) []byte {
	return []byte(cmp.Or(r.URL.Query().Get("source"), grantOf(r).Source, otherwise))
}

func (a *api) remoteWrite(w http.ResponseWriter, r *http.Request) (any, error) {
	version, err := remotewrite.VersionOf(r.Header.Get("Content-Type"))
	if err != nil { // a sender that gets this status tries an earlier version
		drain(w, r)
		refuseInText(w, r, http.StatusUnsupportedMediaType, client.Error{Message: err.Error()})
		return nil, nil //nolint:nilerr // the reply has it
	}
	var d remotewrite.Decoder
	receipt, err := a.collect(r, remoteWriteProtocol, func(u *db.Upload, body []byte) error {
		sink, err := u.Metrics()
		if err != nil {
			return err
		}
		d = remotewrite.Decoder{
			Sink: sink, SourceLabel: cmp.Or(sourceField(r), "instance"), Sender: metricSender(r, "prometheus"),
		}
		sink.Shard()
		return d.Decode(version, body)
	})
	if err != nil {
		return nil, err
	}
	for what, count := range map[string]int64{"Samples": d.Samples, "Histograms": d.Histograms, "Exemplars": 0} {
		w.Header().Set("X-Prometheus-Remote-Write-"+what+"-Written", strconv.FormatInt(count, 10))
	}
	return acknowledge(w, receipt, nil)
}
