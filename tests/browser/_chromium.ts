// The system's Chromium, headless: `await using browser = await launch()`.
import { chromium } from "playwright-core";
import { locate } from "../support/programs.ts";

export async function launch() {
  const executablePath = locate("chromium");
  if (!executablePath) throw new Error("Install Chromium or Chrome, or name it in CHROMIUM");
  const browser = await chromium.launch({
    executablePath,
    // No name but the loopback's resolves, so the browser cannot call home.
    args: [
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ],
  });
  return {
    /** Opens a tab with cookies of its own. Its `problems` are script errors and CSP refusals. */
    async open(url, options) {
      const page = await browser.newPage(options);
      page.problems = [];
      page.requested = [];
      page.on("pageerror", (error) => page.problems.push(error.message));
      page.on("console", (message) => {
        if (/Content.Security.Policy|Trusted/i.test(message.text())) {
          page.problems.push(message.text());
        }
      });
      page.on("request", (request) => page.requested.push(request.url()));
      await page.goto(url);
      return page;
    },
    [Symbol.asyncDispose]: () => browser.close(),
  };
}
