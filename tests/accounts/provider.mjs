// Three OIDC issuers on loopback, each with a key of its own. Prints their addresses as JSON.
// Usage: node provider.mjs PATH_OF_OIDC_PROVIDER REDIRECT_URI
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const [library, redirectUri] = process.argv.slice(2);
const { default: Provider } = await import(`${library}/lib/index.js`);
const AUDIENCE = "urn:evalsite";
const PEOPLE = {
  "sub-ada": { name: "Ada Example", preferred_username: "ada", roles: ["evaluators"] },
  "sub-bo": { name: "Bo Example", preferred_username: "bo", roles: ["sales"] },
};

function configuration() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  return {
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: "only" }] },
    cookies: { keys: ["tests"] },
    clients: [
      {
        client_id: "evalsite",
        client_secret: "client-secret",
        redirect_uris: [redirectUri],
        grant_types: ["authorization_code", "refresh_token", "client_credentials"],
        token_endpoint_auth_method: "client_secret_post",
      },
    ],
    claims: { openid: ["sub"], profile: ["name", "preferred_username", "roles"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...PEOPLE[sub] }) }),
    issueRefreshToken: () => true,
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        defaultResource: () => AUDIENCE,
        useGrantedResource: () => true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
      },
    },
    formats: {
      customizers: {
        // A test asks for the claims that it wants in a header.
        jwt: (ctx, _, jwt) => Object.assign(jwt.payload, JSON.parse(ctx.get("x-claims") || "{}")),
      },
    },
  };
}

// In place of a password form: whoever `?as=` names is signed in and consents.
async function finishSignIn(provider, request, response) {
  const accountId = new URL(request.url, provider.issuer).searchParams.get("as");
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, accountId ? result : { error: "access_denied" });
}

async function startIssuer() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const provider = new Provider(`http://127.0.0.1:${server.address().port}`, configuration());
  const protocol = provider.callback();
  server.on("request", (request, response) =>
    request.url.startsWith("/interaction/")
      ? finishSignIn(provider, request, response)
      : protocol(request, response),
  );
  return provider.issuer;
}

console.log(JSON.stringify(await Promise.all([startIssuer(), startIssuer(), startIssuer()])));
