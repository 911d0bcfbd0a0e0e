// The official TypeScript client signs in by itself, and prints what a tool says:
//   node signin-client.mjs REVISION URL
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from '@modelcontextprotocol/client';
import { approve } from './signin-user.mjs';

const [revision, url] = process.argv.slice(2);
const redirectUrl = 'http://127.0.0.1/callback'; // never fetched
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: 'tsclient',
    redirect_uris: [redirectUrl],
    application_type: 'native',
    token_endpoint_auth_method: 'none',
  },
  async redirectToAuthorization(page) {
    kept.callback = (await approve(page, redirectUrl)).url;
  },
};
for (const name of ['clientInformation', 'tokens', 'codeVerifier', 'discoveryState']) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (kept[name] = value);
}

const newClient = () =>
  new Client({ name: 'tsclient', version: '1' }, { versionNegotiation: { mode: revision === '2026-07-28' ? { pin: revision } : 'legacy' } });
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const first = newTransport();
await newClient()
  .connect(first)
  .then(
    () => Promise.reject(new Error('the server asked for no sign-in')),
    (error) => (error instanceof UnauthorizedError ? first.finishAuth(kept.callback.searchParams) : Promise.reject(error)),
  );
const client = newClient();
await client.connect(newTransport());
console.log((await client.callTool({ name: 'say', arguments: { text: 'hi' } })).content[0].text);
await client.close();
