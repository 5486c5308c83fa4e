package httpapi

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

const rowsPath = "/v1/tables/{table}/rows"

var (
	createParams = slices.Concat(uploadParams, []string{"create", "source_column", "time_column", "source_field"})
	jsonProtocol = &protocol{refuse: func(w http.ResponseWriter, _ *http.Request, status int, e client.Error) {
		writeStatus(w, status, map[string]client.Error{"error": e})
	}}
)

// unlessCreating returns a request's route, but for an upload with create, which is served as a collector's.
func (a *api) unlessCreating(usual route, r *http.Request) route {
	if usual.path != rowsPath || usual.method != http.MethodPost || !r.URL.Query().Has("create") {
		return usual
	}
	return route{usual.method, usual.path, senders(jsonProtocol), createParams, a.createRows}
}

func (a *api) createRows(_ http.ResponseWriter, r *http.Request) (any, error) {
	params, options := r.URL.Query(), db.UploadOptions{By: grantOf(r), Quarantine: true}
	if err := setUploadOptions(&options, r); err != nil {
		return nil, err
	}
	f, encoding, err := formatOf(r.Header.Get("Content-Type"))
	switch {
	case err != nil:
		return nil, err
	case params.Get("create") != "true":
		return nil, badRequest("create: give true, or leave it out")
	case f == format.CSV || f == format.Batches:
		return nil, badRequest("create takes only JSON; hitherto load makes a table for CSV")
	}
	d := db.Documents{
		Table: r.PathValue("table"), SourceColumn: cmp.Or(params.Get("source_column"), "host"),
		TimeColumn: params.Get("time_column"), SourceField: cmp.Or(sourceField(r), params.Get("source_column")),
	}
	receipt, err := a.collectWith(options, r, jsonProtocol, func(u *db.Upload, body []byte) error {
		// That is for the digest of a numbered batch.
		content, err := u.Open(d.Table, bytes.NewReader(body))
		if content == nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return blame(err, "reading the body")
		}
		d.Records = format.Records(body, cmp.Or(f, format.NDJSON), encoding)
		return u.Logs(body, senderOf(r)).AddDocuments(d)
	})
	return publicReceipt(receipt), err
}
