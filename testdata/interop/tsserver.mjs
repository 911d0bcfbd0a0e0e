// The interop suite's server on the official TypeScript SDK, held to one era:
//   node tsserver.mjs [-http] REVISION
// On stdio, REVISION may be "both", and the client then chooses.
// It has the core tools of goserver, which describes them.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { serve } from '@hono/node-server';
import {
  CLIENT_CAPABILITIES_META_KEY,
  McpServer,
  WebStandardStreamableHTTPServerTransport,
  createMcpHandler,
  fromJsonSchema,
  inputRequired,
} from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';

const overHTTP = process.argv.includes('-http');
const modern = process.argv.at(-1) === '2026-07-28';
const noteURI = 'test://note';
const released = Promise.withResolvers();
const cancelled = Promise.withResolvers();
// Over modern HTTP each request has a server of its own, and changes go through the handler.
let notifier;

const say = (text) => ({ content: [{ type: 'text', text }] });
const ask = (question) => inputRequired({ inputRequests: { q: question } });

const tools = {
  echo: ({ text }) => say(text),
  large: ({ text }) => say(text.repeat(1_000_000)),
  elicit({ text, answer }) {
    if (answer) return say(answer.content.name);
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
    return ask(inputRequired.elicit({ message: text, requestedSchema }));
  },
  sample({ text, answer }) {
    if (answer) return say(answer.content.text);
    const messages = [{ role: 'user', content: { type: 'text', text } }];
    return ask(inputRequired.createMessage({ messages, maxTokens: 10 }));
  },
  roots({ answer, request, server }) {
    if (answer) return say(answer.roots[0].uri);
    const capabilities = request.envelope?.[CLIENT_CAPABILITIES_META_KEY] ?? server.getClientCapabilities();
    return capabilities.roots ? ask(inputRequired.listRoots()) : say('roots not declared');
  },
  async hold({ request }) {
    const aborted = once(request.signal, 'abort').then(cancelled.resolve);
    for (const progress of [1, 2, 3]) {
      const params = { progressToken: request._meta.progressToken, progress, total: 3 };
      await request.notify({ method: 'notifications/progress', params });
    }
    await Promise.race([released.promise, aborted]);
    return say('released');
  },
  release() {
    released.resolve();
    return say('ok');
  },
  cancelled: () => cancelled.promise.then(() => say('stopped')),
  async touch({ server }) {
    if (notifier) {
      notifier.toolsChanged();
      notifier.resourceUpdated(noteURI);
    } else {
      await server.sendToolListChanged();
      await server.sendResourceUpdated({ uri: noteURI });
    }
    return say('touched');
  },
};

function newServer() {
  const capabilities = { tools: { listChanged: true }, resources: { subscribe: true } };
  const mcp = new McpServer({ name: 'tsserver', version: '1' }, { capabilities });
  const inputSchema = fromJsonSchema({ type: 'object' });
  for (const [name, run] of Object.entries(tools)) {
    mcp.registerTool(name, { inputSchema }, ({ text }, { mcpReq: request }) =>
      run({ text, request, answer: request.inputResponses?.q, server: mcp.server }),
    );
  }
  mcp.registerResource('note', noteURI, {}, () => ({ contents: [{ uri: noteURI, text: 'note' }] }));
  mcp.server.setRequestHandler('resources/subscribe', () => ({}));
  return mcp;
}

function modernHandler() {
  const handler = createMcpHandler(newServer, { legacy: 'reject' });
  notifier = handler.notify;
  return (request) => handler.fetch(request);
}

function legacyHandler() {
  const sessions = new Map();
  return async (request) => {
    let transport = sessions.get(request.headers.get('mcp-session-id'));
    if (!transport) {
      transport = new WebStandardStreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await newServer().connect(transport);
    }
    return transport.handleRequest(request);
  };
}

if (overHTTP) {
  const options = { fetch: modern ? modernHandler() : legacyHandler(), hostname: '127.0.0.1', port: 0 };
  serve(options, ({ port }) => console.log(`http://127.0.0.1:${port}/mcp`));
} else if (process.argv.at(-1) === 'both') {
  serveStdio(newServer);
} else if (modern) {
  serveStdio(newServer, { legacy: 'reject' });
} else {
  await newServer().connect(new StdioServerTransport());
}
