// The client that the official conformance suite scores. It knows no HTTP: it starts
// "mcp-bridge connect URL" and speaks stdio, in the era that DRIVER_REVISION names.
//   DRIVER_BRIDGE=/path/to/mcp-bridge DRIVER_REVISION=2026-07-28 node driver.mjs URL
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const { DRIVER_BRIDGE, DRIVER_REVISION: revision, MCP_CONFORMANCE_SCENARIO: scenario } = process.env;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');
const modern = revision === '2026-07-28';
const clientInfo = { name: 'stdio-driver', version: '1' };
const capabilities = { elicitation: {}, sampling: {}, roots: {} };

function signInFlags() {
  if (!scenario.startsWith('auth/')) return [];
  if (!context.client_id) return ['--client-metadata-url', 'https://conformance-test.local/client-metadata.json'];
  const grant = scenario.startsWith('auth/client-credentials') ? ['--grant', 'client-credentials'] : [];
  return ['--client-id', context.client_id, '--client-secret', context.client_secret, ...grant];
}

const bridge = spawn(DRIVER_BRIDGE, ['connect', ...signInFlags(), process.argv[2]], {
  stdio: ['pipe', 'pipe', 'inherit'],
  env: { ...process.env, BROWSER: fileURLToPath(new URL('browser.mjs', import.meta.url)) },
});
const exited = once(bridge, 'exit');
const waiting = new Map();
let lastID = 0;

function send(message) {
  const line = JSON.stringify({ jsonrpc: '2.0', ...message });
  console.log('>', line);
  bridge.stdin.write(line + '\n');
}

createInterface({ input: bridge.stdout }).on('line', (line) => {
  console.log('<', line);
  const message = JSON.parse(line);
  if (!message.method) waiting.get(message.id)(message);
  else if ('id' in message) send({ id: message.id, result: answer(message) });
});

// answer accepts a form with its defaults, and says yes where it has none.
function answer({ method, params }) {
  if (method !== 'elicitation/create') throw new Error(`unexpected request ${method}`);
  const fields = Object.entries(params.requestedSchema.properties);
  return { action: 'accept', content: Object.fromEntries(fields.map(([name, field]) => [name, field.default ?? true])) };
}

function exchange(method, params) {
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': revision,
    'io.modelcontextprotocol/clientInfo': clientInfo,
    'io.modelcontextprotocol/clientCapabilities': capabilities,
  };
  const { promise, resolve } = Promise.withResolvers();
  waiting.set(++lastID, resolve);
  send({ id: lastID, method, params: modern ? { ...params, _meta } : params });
  return promise;
}

async function request(method, params = {}) {
  let { result, error } = await exchange(method, params);
  if (modern && error?.code === -32022 && error.data.supported.includes(revision)) {
    ({ result, error } = await exchange(method, params));
  }
  if (error) throw new Error(`${method}: ${error.message}`);
  return result;
}

// call runs a tool to its end. It makes the call of "between" before each retry.
async function call(name, toolArguments = {}, between = () => {}) {
  let retry = {};
  for (;;) {
    const result = await request('tools/call', { name, arguments: toolArguments, ...retry });
    if (!modern || result.resultType !== 'input_required') return result;
    const answers = Object.entries(result.inputRequests ?? {}).map(([key, question]) => [key, answer(question)]);
    retry = { inputResponses: Object.fromEntries(answers), requestState: result.requestState };
    await between();
  }
}

async function open() {
  if (modern) return request('server/discover');
  await request('initialize', { protocolVersion: revision, capabilities, clientInfo });
  send({ method: 'notifications/initialized' });
}

async function callEach(tools) {
  for (const { name } of tools) await call(name);
}

// What each scenario asks of a client once it has listed the tools; callEach serves the rest.
const scripts = {
  tools_call: () => call('add_numbers', { a: 2, b: 3 }),
  'json-schema-ref-no-deref': () => {},
  'json-schema-2020-12-preservation': (tools) =>
    call('json_schema_echo', { schema: tools.find(({ name }) => name === 'json_schema_2020_12_tool').inputSchema }),
  async 'http-standard-headers'(tools) {
    await callEach(tools);
    for (const { uri } of (await request('resources/list')).resources) await request('resources/read', { uri });
    for (const { name } of (await request('prompts/list')).prompts) await request('prompts/get', { name });
  },
  async 'http-custom-headers'() {
    for (const { name, arguments: toolArguments } of context.toolCalls) await call(name, toolArguments);
  },
  async 'http-invalid-tool-headers'(tools) {
    for (const { name } of tools) await call(name, { region: 'us-west1' });
  },
  async 'sep-2322-client-request-state'() {
    await call('test_mrtr_echo_state', {}, () => call('test_mrtr_unrelated'));
    await callEach(['test_mrtr_unrelated', 'test_mrtr_no_state', 'test_mrtr_no_result_type'].map((name) => ({ name })));
  },
};

try {
  await open();
  const { tools } = await request('tools/list');
  await (scripts[scenario] ?? callEach)(tools);
} finally {
  bridge.stdin.end();
  [process.exitCode] = await exited;
}
