# Example rules for Prometheus. It scrapes /metrics with a read token, as the job hitherto.
groups:
  - name: hitherto
    rules:
      - alert: HithertoSourceSilent
        # The servers of a cluster all say the same.
        expr: max by (source) (hitherto_source_lag_seconds{state="silent"}) > 300
        for: 1m
        annotations:
          summary: "{{ $labels.source }} has stopped reporting, and is {{ $value | humanizeDuration }} behind"
      - alert: HithertoSourceBehind
        expr: max by (source) (hitherto_source_lag_seconds{state="behind"}) > 900
        for: 5m
        annotations:
          summary: "{{ $labels.source }} is in contact, but {{ $value | humanizeDuration }} behind; hitherto sources says why"
      - alert: HithertoManySourcesSilent
        expr: max(hitherto_sources{state="silent"}) > 0.1 * sum(max by (state) (hitherto_sources{state!="retired"}))
        for: 5m
        annotations:
          summary: "{{ $value }} sources are silent, which is over a tenth"
      - alert: HithertoSourceNeverReported
        expr: max(hitherto_sources{state="expected"}) > 0
        for: 1h
        annotations:
          summary: "{{ $value }} sources that are expected have never reported"
      - alert: HithertoRowsMissing
        expr: max by (table) (hitherto_rejects) > 0
        for: 15m
        annotations:
          summary: "{{ $value }} rejects or gaps are missing from answers on {{ $labels.table }}; see hitherto rejects list"
      - alert: HithertoPromiseBroken
        expr: sum by (table) (increase(hitherto_late_rows_total{basis="promised"}[1h])) > 0
        annotations:
          summary: "rows for {{ $labels.table }} came after their source had promised all; see hitherto.revisions"
      - alert: HithertoDown
        expr: up{job="hitherto"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer, so no silent source is noticed"
      - alert: HithertoRefusingUploads
        expr: hitherto_pipeline_refusing == 1
        for: 10m
        annotations:
          summary: "the pipeline is so far behind that uploads have to wait"
      - alert: HithertoDiskFull
        expr: hitherto_storage_full == 1
        annotations:
          summary: "{{ $labels.instance }} has no room for uploads"
      - alert: HithertoDamagedFile
        expr: hitherto_storage_damaged_files > 0
        annotations:
          summary: "{{ $labels.instance }} has a damaged file; hitherto status names it"
      - alert: HithertoFailingRequests
        expr: sum by (instance) (rate(hitherto_http_refusals_total{code=~"internal|unavailable"}[5m])) > 0
        for: 10m
        annotations:
          summary: "requests to {{ $labels.instance }} keep failing; its log says why"
