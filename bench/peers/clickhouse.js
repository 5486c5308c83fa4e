// Runs each line as SQL on an embedded ClickHouse, and answers with a line of CSV in which tabs part the rows.
// Its input is one session, and each connection to the socket beside its directory is another.
const { Session } = require("chdb");
const dir = process.argv[2];

async function serve(input, output) {
  const session = new Session(dir);
  for await (const sql of require("readline").createInterface({ input })) {
    const answer = await session.queryAsync(sql, { format: "CSV" });
    output.write(answer.text().trim().replaceAll("\n", "\t") + "\n");
  }
  session.close();
}

const listener = require("net").createServer((socket) => serve(socket, socket)).listen(dir + ".sock");
serve(process.stdin, process.stdout).then(() => listener.close());
