package httpapi

import "github.com/hitherto-db/hitherto/internal/db"

// Routes lists a server's, as "METHOD /path", but for those of collectors.
func Routes(database *db.DB) (all []string) {
	for _, r := range (&api{db: database}).routes() {
		if r.audience.protocol == nil {
			all = append(all, r.method+" "+r.path)
		}
	}
	return all
}
