package catalog

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
)

// Publication is some Iceberg tables at one seq, whose objects a holder keeps.
type Publication struct {
	Holder string
	Seq    schema.Seq
	// These have an item for each table.
	Namespaces, Names, Locations []string
}

// Publish replaces all the tables of its namespaces at once, unless those are of a later seq.
// With lasting, they stay until they are replaced in their turn. The ones before them are kept for grace.
func (c *Catalog) Publish(
	ctx context.Context, p Publication, namespaces []string, lasting bool, grace time.Duration,
) error {
	limited, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	return c.unavailable(ctx, pgx.BeginFunc(limited, c.pool, func(tx pgx.Tx) error {
		var overtaken bool
		if _, err := tx.Exec(limited, "LOCK publications IN SHARE ROW EXCLUSIVE MODE"); err != nil {
			return err
		}
		err := tx.QueryRow(limited, "SELECT EXISTS (SELECT FROM publications WHERE namespace = ANY($1) AND seq > $2)",
			namespaces, p.Seq).Scan(&overtaken)
		if err != nil {
			return err
		} else if overtaken {
			_, err := tx.Exec(limited, withdraw, p.Holder)
			return err
		}
		kept, err := tx.Exec(limited, "UPDATE holds SET until = CASE WHEN $2 THEN 'infinity' ELSE until END WHERE "+
			"holder = $1 AND until > statement_timestamp()", p.Holder, lasting)
		if err = givenUpUnless(kept.RowsAffected() > 0, err); err != nil {
			return err
		}
		var batch pgx.Batch
		batch.Queue("UPDATE holds SET until = statement_timestamp() + $2 WHERE holder IN (SELECT holder "+
			"FROM publications WHERE namespace = ANY($1))", namespaces, grace)
		batch.Queue("INSERT INTO publications SELECT unnest($1::TEXT[]), $2, $3 ON CONFLICT (namespace) DO UPDATE "+
			"SET holder = $2, seq = $3", namespaces, p.Holder, p.Seq)
		batch.Queue("DELETE FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = ANY($2)",
			iceberg.CatalogName, namespaces)
		batch.Queue("INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, "+
			"metadata_location) SELECT $1, * FROM unnest($2::TEXT[], $3::TEXT[], $4::TEXT[])",
			iceberg.CatalogName, p.Namespaces, p.Names, p.Locations)
		return tx.SendBatch(limited, &batch).Close()
	}))
}

// Published reports whether there is a lasting publication.
func (c *Catalog) Published(ctx context.Context) (published bool, err error) {
	err = c.row(ctx, "SELECT EXISTS (SELECT FROM holds WHERE until = 'infinity')", nil, &published)
	return published, err
}

// EndGraces lets go at once of the publications that were replaced, and have files that no table has any more.
func (c *Catalog) EndGraces(ctx context.Context) error {
	_, err := c.exec(ctx, `UPDATE holds SET until = '-infinity'
		WHERE until < 'infinity' AND holder NOT IN (SELECT holder FROM publications) AND EXISTS (
			SELECT name FROM unnest(objects) AS name WHERE starts_with(name, $1)
			EXCEPT SELECT $1 || name FROM files)`, tablesPrefix)
	return err
}

const withdraw = "UPDATE holds SET until = '-infinity' WHERE holder = $1 AND until < 'infinity'"

// Withdraw ends a hold, and with it any publication of that holder, unless that is lasting.
func (c *Catalog) Withdraw(ctx context.Context, holder string) error {
	_, err := c.exec(ctx, withdraw, holder)
	return err
}
