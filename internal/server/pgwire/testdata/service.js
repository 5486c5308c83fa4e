// What a service does through node's pg.
const assert = require("node:assert/strict");
const { Client } = require("pg");

const seen = new Date("2006-03-15T20:20:05.001Z");
const rows = async (client, ...query) => (await client.query(...query)).rows;

async function parameters(client) {
  const row = { id: "4611686018427387905", yes: true, x: 0.1, note: "é'\\\n", seen, doc: { a: [1, null] } };
  const insert = "INSERT INTO kinds VALUES ($1, $2, $3, $4, $5, $6)";
  assert.equal((await client.query(insert, Object.values(row))).rowCount, 1);
  await client.query(insert, [1, null, null, null, null, null]);
  const named = { name: "find", text: "SELECT * FROM kinds WHERE id = $1 AND seen = $2 AND doc->'a'->>0 = $3" };
  assert.deepEqual(await rows(client, named, [row.id, seen, 1]), [row]);
  assert.deepEqual(await rows(client, named, [1, seen, 1]), []);
  assert.deepEqual(await rows(client, "SELECT value FROM activity WHERE mach_id = ANY($1) ORDER BY 1 LIMIT $2", [["m1", "m2"], 1]), [{ value: "busy" }]);
}

async function types(client) {
  const sql = `SELECT 7 / 2 AS whole, count(*), 1.50 AS exact, $1::text[] AS list, $2::bytea AS bytes, $3::date AS day, NULL AS nothing,
    max(event_time) - min(event_time) AS span FROM activity`;
  const [{ span, ...row }] = await rows(client, sql, [["a b", null, '"'], Buffer.from([0, 92, 255]), "2006-03-15"]);
  assert.deepEqual(row, {
    whole: 3, count: "11", exact: "1.50", list: ["a b", null, '"'], bytes: Buffer.from([0, 92, 255]), day: new Date(2006, 2, 15), nothing: null,
  });
  assert.deepEqual({ ...span }, { days: 2, hours: 21, minutes: 17, seconds: 5 });
}

async function transactions(client, other) {
  const stored = () => rows(other, "SELECT id::int FROM kinds WHERE id BETWEEN 10 AND 20");
  await client.query("BEGIN");
  await client.query("INSERT INTO kinds (id) VALUES ($1)", [10]);
  await assert.rejects(client.query("INSERT INTO activity VALUES ($1, $2, $3)", ["m1", "asleep", seen]), { code: "23514" });
  await client.query("ROLLBACK");
  await client.query("BEGIN");
  await client.query("INSERT INTO kinds (id) VALUES ($1)", [11]);
  assert.deepEqual(await stored(), []);
  await client.query("COMMIT");
  assert.deepEqual(await stored(), [{ id: 11 }]);
}

async function notices(client) {
  const messages = [];
  client.on("notice", (notice) => messages.push(notice.message));
  assert.deepEqual(await rows(client, "SELECT * FROM recencyReport($1)", ["SELECT value FROM activity WHERE mach_id = 'm1'"]), [{ value: "idle" }]);
  assert.equal(messages[0], "Not final: 1 of 11 sources could change this answer, as rows of activity can always be replaced.");
}

async function main() {
  const clients = [new Client(), new Client()];
  await Promise.all(clients.map((client) => client.connect()));
  for (const test of [parameters, types, transactions, notices]) await test(...clients);
  await Promise.all(clients.map((client) => client.end()));
  console.log("OK");
}

main();
