// A real OpenID provider on loopback, whose clients get JWTs with the claims that they ask for.
// Arguments: the folder of oidc-provider, and the provider's private key as a JWK. It prints its issuer.
import { createServer } from "node:http";

const { default: Provider } = await import(`${process.argv[2]}/lib/index.js`);
const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    jwks: { keys: [JSON.parse(process.argv[3])] },
    clients: [
      { client_id: "ci", client_secret: "test", grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
    ],
    features: {
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
      },
    },
    ttl: { ClientCredentials: 600 },
    extraTokenClaims: (request) => JSON.parse(request.get("claims")),
  });
  server.on("request", provider.callback());
  process.stderr.write(`issuer ${issuer}\n`);
});
