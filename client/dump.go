package client

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// DumpFormat says which files a dump has.
type DumpFormat string

const (
	// DumpSQL is one script, for psql.
	DumpSQL DumpFormat = "sql"
	// DumpParquet is a DumpFile for each table, and then the DumpDefinitions, for hitherto load.
	DumpParquet DumpFormat = "parquet"
)

// DumpDefinitions names the file with the statements that make the tables and views.
const DumpDefinitions = "schema.sql"

// DumpFile names the file with a table's rows. A table's name has no dot and no slash.
func DumpFile(table string) string {
	const longest = 200 // a file's name has at most 255 bytes, and more is added to it while it is written
	if len(table) > longest {
		table = fmt.Sprintf("%s.%08x", strings.ToValidUTF8(table[:longest], ""), crc32.ChecksumIEEE([]byte(table)))
	}
	return table + ".parquet"
}

// DumpRequest asks for a dump.
type DumpRequest struct {
	Format DumpFormat `json:"format"`
	// Names are of tables and views. With none, it has all.
	Names []string `json:"names,omitempty"`
}

// Dumped says how a dump went.
type Dumped struct {
	Snapshot Snapshot `json:"snapshot"`
	Tables   int      `json:"tables"`
	Views    int      `json:"views"`
	Rows     int64    `json:"rows"`
	// Error is what Dump returns too.
	Error *Error `json:"error,omitempty"`
}

// Dump passes each file of a dump to save. All are of one snapshot, and are whole only if there is no error.
func (c *Client) Dump(
	ctx context.Context, request DumpRequest, save func(name string, file io.Reader) error,
) (d Dumped, _ error) {
	body, err := c.sendJSON(ctx, http.MethodPost, "/v1/dump", nil, request)
	if err != nil {
		return d, err
	}
	defer body.Close() //nolint:errcheck // nothing was written
	err = readParts(body, func(part *multipart.Part) error {
		if part.FileName() == "" {
			return json.NewDecoder(part).Decode(&d)
		}
		return save(part.FileName(), part)
	})
	return d, outcome(d.Error, err)
}

// Statement returns the one that makes the view, as a plain one.
func (v View) Statement() string { return "CREATE VIEW " + schema.QuoteName(v.Name) + " AS " + v.SQL }
