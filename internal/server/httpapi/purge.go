package httpapi

import (
	"net/http"
	"strconv"

	"github.com/hitherto-db/hitherto/client"
)

func (a *api) purge(_ http.ResponseWriter, r *http.Request) (any, error) {
	dropped := false
	if text := r.URL.Query().Get("dropped"); text != "" {
		var err error
		if dropped, err = strconv.ParseBool(text); err != nil {
			return nil, badRequest("dropped takes true or false")
		}
	}
	p, err := a.db.Purge(r.Context(), r.PathValue("table"), dropped)
	if err != nil {
		return nil, err
	}
	unreached := []string{
		"backups, exports, and the files that were loaded or that agents have yet to send",
		"rows that were copied to other tables, and the labels of alerts",
		"the names of sources and the problems that they reported, and the SQL of definitions, views, goals and alerts",
		"memory and disk blocks that were freed, and are not overwritten",
	}
	for _, name := range p.Outliving {
		unreached = append(unreached, "the totals of expired rows in table "+name+"; delete from that, and purge it")
	}
	if p.Strays > 0 {
		unreached = append(unreached, strconv.FormatInt(p.Strays, 10)+" of hitherto.rejects that name no table")
	}
	members, err := a.db.Pipeline().Members(r.Context())
	if err != nil || len(members) > 0 {
		unreached = append(unreached,
			"PostgreSQL's own files and archives, until it has vacuumed and reused them",
			"old versions of objects, if the bucket keeps those",
			"the directories of members that are not running")
	}
	return client.Purged{Seq: int64(p.Seq), Rejects: p.Rejects, Unreached: unreached}, nil
}
