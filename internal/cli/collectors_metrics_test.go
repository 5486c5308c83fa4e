package cli

import "testing"

// Both clients send the same two histograms, each in its protocol's way.
const (
	listedBuckets = "listed_bucket 0.5 1, listed_bucket 2 3, listed_bucket +Inf 6, listed_count 6, "
	nativeParts   = "native_bucket -1...-0.25 1, native_bucket 0...0 2, native_bucket 1...4 3, " +
		"native_bucket 16...64 4, native_count 10, native_sum 30, "
)

// wantSeries checks that each has one sample from each of the three batches. The labels are those that all have.
func (f *frail) wantSeries(labels, series string) {
	f.Helper()
	f.want(`SELECT string_agg(DISTINCT instance || ' ' || json_merge_patch(labels, '{"le": null, "quantile": null}'))
		FROM metrics`, "m0 "+labels)
	f.want(`SELECT string_agg(concat_ws(' ', name, part, printf('%g', value), nullif(times, [0, 1, 2])::TEXT), ', '
		ORDER BY name, split(part, '...')[1]::DOUBLE) FROM (
		SELECT name, coalesce(labels->>'le', labels->>'quantile') AS part, value,
		list_sort(list(epoch_ms(time) - 1142432405000)) AS times FROM metrics GROUP BY ALL)`, series)
}

const described = "SELECT string_agg(trim(concat_ws(' ', name, type, unit, help)), ', ' ORDER BY name) " +
	"FROM metric_metadata"

func metricExporterDelivers(t *testing.T) {
	clients, err := goClients()
	needClient(t, err)
	f := startFrail(t)
	f.run(clients, "otlp-metrics", f.url, collectorToken)
	f.wantSeries(`{"code":"200","host.name":"m0","otel_scope_name":"cart","otel_scope_version":"1.2"}`,
		"cart.size -7, "+listedBuckets+"listed_max 9, listed_min 0.25, listed_sum 20, "+nativeParts+
			"paid 1.5, stock_delta -7, wait 0.9 3, wait_count 4, wait_sum 8")
	f.want(described, "cart.size gauge {item} Items., listed histogram, native histogram, paid counter, "+
		"stock_delta delta, wait summary")
}

func remoteWriteClientDelivers(t *testing.T) {
	clients, err := goClients()
	needClient(t, err)
	f := startFrail(t)
	f.run(clients, "remote-write", f.url, collectorToken)
	f.wantSeries(`{"code":"200","instance":"m0"}`, listedBuckets+"listed_sum 20, "+nativeParts+"paid 1.5")
	f.want(described, "paid counter euros Money.")
}
