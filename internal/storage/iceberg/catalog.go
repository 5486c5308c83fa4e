package iceberg

// CatalogName is the catalog_name of our rows, which readers must be configured with.
const CatalogName = "hitherto"

// CatalogSQL makes the tables of Iceberg's JDBC catalog in PostgreSQL.
//
// A row of iceberg_tables makes both a table and its namespace visible. A namespace with no tables
// needs a row of iceberg_namespace_properties, by custom with the key "exists" and the value "true".
// Trino finds only names in lower case. Readers that are older than iceberg_type ignore it.
const CatalogSQL = `
CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name               VARCHAR(255) NOT NULL,
	table_namespace            VARCHAR(255) NOT NULL,
	table_name                 VARCHAR(255) NOT NULL,
	metadata_location          VARCHAR(1000),
	previous_metadata_location VARCHAR(1000),
	iceberg_type               VARCHAR(5) DEFAULT 'TABLE',
	PRIMARY KEY (catalog_name, table_namespace, table_name)
);
CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name   VARCHAR(255) NOT NULL,
	namespace      VARCHAR(255) NOT NULL,
	property_key   VARCHAR(255) NOT NULL,
	property_value VARCHAR(1000),
	PRIMARY KEY (catalog_name, namespace, property_key)
);`
