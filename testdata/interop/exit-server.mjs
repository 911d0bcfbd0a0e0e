// A server that needs 250 ms to save after its first signal, and that exits at once, with nothing
// saved, when its input ends. Usage: exit-server.mjs EVENTS_FILE SERVER, where SERVER does the talking.
import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";

const [events, program] = process.argv.slice(2);
const server = spawn(program, [], { stdio: ["pipe", "inherit", "inherit"] });
process.stdin.pipe(server.stdin);

function exit(event) {
  appendFileSync(events, event);
  process.exit(0);
}

process.stdin.on("end", () => exit("EOF"));
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => {
    appendFileSync(events, signal + " ");
    setTimeout(() => exit("saved"), 250);
  });
}
