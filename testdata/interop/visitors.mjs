// Clients of the official TypeScript SDKs that connect, call and close in a row, with no DELETE:
//   node visitors.mjs URL COUNT
// One more client connects first and stays idle, as an open window does. The last line of stdout is
// {served, before, after}: how many got their answer, and what that window saw at the start and the end.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as TransportV1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

const [url, count] = process.argv.slice(2);
const sdks = [
  [Client, StreamableHTTPClientTransport],
  [ClientV1, TransportV1],
];

async function connect([SDKClient, Transport]) {
  const client = new SDKClient({ name: 'visitor', version: '1' });
  await client.connect(new Transport(new URL(url)));
  return client;
}

async function view(client) {
  const kept = await client.callTool({ name: 'recall', arguments: {} });
  const info = await client.callTool({ name: 'info', arguments: {} });
  return { selection: kept.content[0].text, pid: info.structuredContent.pid };
}

const idle = await connect(sdks[0]);
await idle.callTool({ name: 'remember', arguments: { text: 'staging' } });
const before = await view(idle);

let served = 0;
for (let n = 0; n < Number(count); n++) {
  const client = await connect(sdks[n % sdks.length]);
  const text = `visitor ${n}`;
  const result = await client.callTool({ name: 'say', arguments: { text } });
  if (result.content[0].text === text) served++;
  await client.close();
}

console.log(JSON.stringify({ served, before, after: await view(idle) }));
await idle.close();
