// A real authorization server, oidc-provider, on a free loopback port. It prints its issuer, and
// then a line for each token request and revocation. Any name and password sign in.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import Provider from 'oidc-provider';

const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });

const machine = (client_id) => ({
  client_id,
  client_secret: 'password',
  grant_types: ['client_credentials'],
  response_types: [],
  redirect_uris: [],
});

const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: 'jwk' })] },
  clients: ['ann', 'bob', 'brief'].map(machine),
  scopes: ['openid', 'offline_access', 'mcp'],
  features: {
    registration: { enabled: true },
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience, client) => ({
        audience,
        scope: 'mcp',
        accessTokenFormat: 'jwt',
        accessTokenTTL: client.clientId === 'brief' ? 1 : Number(process.argv[2]),
      }),
    },
  },
});
provider.on('grant.success', ({ oidc }) => console.log('granted', oidc.params.grant_type));
provider.on('grant.error', ({ oidc }, error) => console.log('refused', oidc.params?.grant_type, error.error_detail));
provider.on('refresh_token.consumed', () => console.log('rotated'));
provider.on('grant.revoked', () => console.log('revoked'));
server.on('request', provider.callback());
console.log('issuer', issuer);
process.stdin.resume().on('end', () => process.exit());
