// A publisher and a subscriber that know the hub only by its URL.
import { SignJWT } from "jose";
import { Buffer } from "node:buffer";
import { collectLines } from "../support/hub_process.ts";
import { until } from "../support/until.ts";
import { KEY } from "./_config.ts";

/** A publisher's token: 1.0 if it has an `audience`, and otherwise 0.x. */
export function token(
  { audience, issuer = "https://app.example", topic = "*", key = KEY, exp = "1h" } = {},
) {
  const type = "https://mercure.rocks/authorization-detail";
  const claims = audience
    ? {
      iss: issuer,
      aud: audience,
      authorization_details: [{ type, actions: ["publish"], topics: [{ match: topic }] }],
    }
    : { mercure: { publish: [topic] } };
  return new SignJWT(claims).setExpirationTime(exp)
    .setProtectedHeader({ alg: "HS256", typ: audience ? "at+jwt" : "JWT" }).sign(Buffer.from(key));
}

/** Publishes on the topic `news`, and gives the status. */
export async function publish(url, jwt, data, { headers, client } = {}) {
  const response = await fetch(url, {
    method: "POST",
    headers: { ...headers, ...jwt && { authorization: `Bearer ${jwt}` } },
    body: new URLSearchParams({ topic: "news", data }),
    client,
  });
  await response.text();
  return response.status;
}

/** Opens a stream. `ended` resolves to true if the hub ends it cleanly. */
export async function subscribe(url, init = {}) {
  const controller = new AbortController();
  const response = await fetch(url, { ...init, signal: controller.signal });
  const lines = [];
  const ended = collectLines(response.body, lines).then(() => true, () => false);
  return {
    response,
    ended,
    receives: (data) => until(() => lines.includes(`data: ${data}`), `the update ${data}`),
    async [Symbol.asyncDispose]() {
      controller.abort();
      await ended;
    },
  };
}

/** The status and text of a GET. */
export async function get(url, init) {
  const response = await fetch(url, init);
  return [response.status, await response.text()];
}
