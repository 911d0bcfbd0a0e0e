// A person who signs in at oidc-provider's pages:
//   node signin-user.mjs URL                 fills in the forms with fetch
//   node signin-user.mjs URL SCREENSHOT      does it in headless Chromium, and saves the last page
// Both print the last page's text.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

// approve submits each form, and returns where it ended: at a page with none, or at stopAt.
export async function approve(address, stopAt) {
  const cookies = new Map();
  for (let url = new URL(address), body; ; ) {
    if (stopAt && url.href.startsWith(stopAt)) return { url };
    const headers = { cookie: [...cookies.values()].join('; ') };
    const response = await fetch(url, { method: body ? 'POST' : 'GET', body, headers, redirect: 'manual' });
    for (const [pair] of response.headers.getSetCookie().map((line) => line.split(';'))) cookies.set(pair.split('=')[0], pair);
    const text = await response.text();
    const [location, action] = [response.headers.get('location'), /<form[^>]* action="([^"]+)"/.exec(text)?.[1]];
    if (!location && (!action || !response.ok)) return { url, text };
    const hidden = [...text.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)].map((match) => match.slice(1));
    url = new URL(location ?? action, url);
    body = location ? undefined : new URLSearchParams([...hidden, ['login', 'user'], ['password', 'any']]);
  }
}

async function approveInChromium(address, screenshot) {
  const { chromium } = await import('playwright-core');
  const browser = await chromium.launch({
    executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
    args: ['--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'], // its pages ask for web fonts
  });
  try {
    const page = await browser.newPage({ viewport: { width: 900, height: 500 } });
    await page.goto(address);
    await page.fill('[name=login]', 'user');
    await page.fill('[name=password]', 'any');
    await page.getByRole('button', { name: 'Sign-in' }).click();
    await page.getByRole('button', { name: 'Continue' }).click();
    await page.waitForURL(/\/callback\?/);
    await page.screenshot({ path: screenshot });
    return { text: await page.innerText('body') };
  } finally {
    await browser.close();
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [address, screenshot] = process.argv.slice(2);
  console.log((await (screenshot ? approveInChromium(address, screenshot) : approve(address))).text);
}
