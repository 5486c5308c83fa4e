package httpapi

import "github.com/hitherto-db/hitherto/internal/db"

// Routes lists a server's, as "METHOD /path".
func Routes() (all []string) {
	for _, r := range (&api{db: new(db.DB)}).routes() {
		all = append(all, r.method+" "+r.path)
	}
	return all
}
