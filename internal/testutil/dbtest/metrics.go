package dbtest

import (
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/remotewrite"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

// WriteMetrics stores samples as their only sender would.
func (h *Harness) WriteMetrics(samples ...metrictest.Sample) db.Receipt {
	h.T.Helper()
	return h.writeMetrics(false, samples)
}

// WriteShard stores them as one of a Prometheus's shards would.
func (h *Harness) WriteShard(samples ...metrictest.Sample) db.Receipt {
	h.T.Helper()
	return h.writeMetrics(true, samples)
}

func (h *Harness) writeMetrics(sharded bool, samples []metrictest.Sample) db.Receipt {
	h.T.Helper()
	receipt, err := h.Collect(h.T.Context(), db.UploadOptions{Quarantine: true}, func(u *db.Upload) error {
		sink, err := u.Metrics()
		if err != nil {
			return err
		}
		if sharded {
			sink.Shard()
		}
		d := remotewrite.Decoder{Sink: sink, SourceLabel: "instance", Sender: []byte("prometheus")}
		return d.Decode(remotewrite.V1, metrictest.V1(samples...))
	})
	h.Must(err)
	return receipt
}
