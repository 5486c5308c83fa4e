package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/elastic"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// elasticVersion tells clients to send no document types. Beats refuse a server that is older than they are.
const elasticVersion = "8.19.0"

var elasticProtocol = &protocol{refuse: func(w http.ResponseWriter, _ *http.Request, status int, e client.Error) {
	writeStatus(w, status, map[string]any{"error": elasticError{e.Code, e.Message}, "status": status})
}}

type elasticError struct {
	Type   string `json:"type"`
	Reason string `json:"reason"`
}

// elasticRoutes are under /es, since clients ask for the root, which has the console.
func (a *api) elasticRoutes() (routes []route) {
	add := func(method, path string, handle handler) {
		routes = append(routes, route{method, path, senders(elasticProtocol), nil,
			func(w http.ResponseWriter, r *http.Request) (any, error) {
				w.Header().Set("X-Elastic-Product", "Elasticsearch") // without which its own clients go no further
				return handle(w, r)
			},
		})
	}
	add(http.MethodPost, "/_bulk", a.elasticBulk)
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut} {
		add(method, "/es", a.elastic)
		add(method, "/es/{path...}", a.elastic)
	}
	return routes
}

// elasticSetUps are the APIs without which Beats and Logstash do not start to write.
var elasticSetUps = []string{
	"_xpack", "_ilm", "_template", "_index_template", "_component_template", "_data_stream", "_ingest",
}

// elastic answers the questions that clients ask before they write, and says yes to whatever they would set up.
func (a *api) elastic(w http.ResponseWriter, r *http.Request) (any, error) {
	path := strings.Split(strings.Trim(r.PathValue("path"), "/"), "/")
	switch first, last := path[0], path[len(path)-1]; {
	case last == "_bulk" && r.Method != http.MethodGet:
		if len(path) > 1 {
			r.SetPathValue("index", first)
		}
		return a.elasticBulk(w, r)
	case first == "":
		return map[string]any{
			"name": "hitherto", "cluster_name": "hitherto",
			"version": map[string]string{"number": elasticVersion, "build_flavor": "default"},
		}, nil
	case last == "health":
		return map[string]string{"cluster_name": "hitherto", "status": "green"}, a.db.Health()
	case first == "_license":
		return map[string]any{"license": map[string]string{"status": "active", "type": "basic"}}, nil
	case slices.Contains(elasticSetUps, first):
		return map[string]bool{"acknowledged": true}, nil
	}
	return nil, refusal.Errorf(refusal.NotFound, "of Elasticsearch's API this server has only _bulk, and not %s",
		refusal.Excerpt(r.URL.Path))
}

type bulkResult struct {
	Index  string        `json:"_index"`
	ID     string        `json:"_id,omitempty"`
	Status int           `json:"status"`
	Result string        `json:"result,omitempty"`
	Error  *elasticError `json:"error,omitempty"`
}

func (a *api) elasticBulk(w http.ResponseWriter, r *http.Request) (any, error) {
	var items []elastic.Item
	problems, sender := map[int64]error{}, senderOf(r)
	if r.UserAgent() == "" || strings.Contains(r.UserAgent(), "rsyslog") { // which has none so far
		sender.Piecemeal = r.RemoteAddr
	}
	_, err := a.collect(r, elasticProtocol, func(u *db.Upload, body []byte) (err error) {
		if err := u.ReserveLines(body); err != nil {
			return err
		}
		if items, err = elastic.Parse(body, r.PathValue("index")); err != nil {
			return badRequest("%w", err)
		}
		clear(problems)
		logs := u.Logs(body, sender)
		for _, d := range documentsOf(u, items, sourceField(r)) {
			d.Rejected = func(line int64, cause error) { problems[line] = cause }
			if err := logs.AddDocuments(d); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// After any error Fluent Bit sends the whole bulk again, with its good rows, and may never stop.
	if strings.HasPrefix(r.UserAgent(), "Fluent-Bit") {
		clear(problems)
	}
	writeBulkReply(w, items, problems)
	return nil, nil
}

// writeBulkReply streams it, since it may be many times as large as its request.
func writeBulkReply(w http.ResponseWriter, items []elastic.Item, problems map[int64]error) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"took":0,"errors":%t,"items":[`, len(problems) > 0) // a client that has left needs no reply
	separator := ""
	for _, item := range items {
		result := bulkResult{Index: item.Index, ID: item.ID, Status: http.StatusCreated, Result: "created"}
		if problem := problems[item.Line]; problem != nil {
			result.Status, result.Result = http.StatusBadRequest, ""
			result.Error = &elasticError{"document_parsing_exception", problem.Error() + "; it is in hitherto.rejects"}
		}
		text, _ := json.Marshal(result) // texts and numbers cannot fail
		_, _ = fmt.Fprintf(w, `%s{"%s":%s}`, separator, item.Action, text)
		separator = ","
	}
	_, _ = io.WriteString(w, "]}")
}

// documentsOf parts items by table. A table whose first documents have ids is keyed by those.
func documentsOf(u *db.Upload, items []elastic.Item, sourceField string) (all []db.Documents) {
	var names []string
	byTable, tableOf := map[string][]*elastic.Item{}, map[string]string{}
	for i, item := range items {
		name, known := tableOf[item.Index]
		if !known {
			name = schema.FoldCase(db.TableName(elastic.Undated(item.Index)))
			tableOf[item.Index] = name
		}
		if byTable[name] == nil {
			names = append(names, name)
		}
		byTable[name] = append(byTable[name], &items[i])
	}
	for _, name := range names {
		d := db.Documents{Table: name, SourceColumn: "source", SourceField: sourceField}
		if slices.ContainsFunc(byTable[name], func(item *elastic.Item) bool { return item.Adds() && item.ID != "" }) {
			d.Key = []string{elastic.IndexField, elastic.IDField}
		}
		d.Records = elastic.Records(byTable[name], func() bool {
			table, err := u.Table(name)
			return err == nil && slices.Contains(table.Definition().Key, table.Definition().Find(elastic.IDField))
		})
		all = append(all, d)
	}
	return all
}
