import { hash } from 'node:crypto';
import { HTML_TYPE, htmlPage } from '../server/http/html-page.js';
import { destinationOf, PATHS } from './addresses.js';
import type { SignInRefusal } from './refusal.js';
import type { SignInRequest } from './sign-in-requests.js';

/** A response to a browser, on any platform. */
export interface Page {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body?: string;
}

const STYLE = `
:root { --page: #f3f4f6; --card: #fff; --text: #16181d; --quiet: #555b66; --line: #7b818c; --main: #1d4ed8; --on-main: #fff; --note: #fdf3d7; --bad: #b3261e }
@media (prefers-color-scheme: dark) {
  :root { --page: #111317; --card: #1c1f26; --text: #eceef2; --quiet: #aab0bb; --main: #8ab4ff; --on-main: #0b1220; --note: #3a3115; --bad: #ff9d94 }
}
* { box-sizing: border-box }
body { margin: 0; padding: clamp(1rem, 5vw, 4rem) 1rem 1rem; background: var(--page); color: var(--text); font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
main { max-width: 27rem; margin: auto; padding: clamp(1.25rem, 5vw, 2rem); border-radius: .75rem; background: var(--card); box-shadow: 0 1px 4px #0003 }
h1 { margin: .25rem 0 1rem; font-size: 1.375rem; line-height: 1.3 }
p, ul { margin: 0 0 1rem }
ul { padding-left: 1.25rem }
a { color: var(--main) }
.app { margin: 0; color: var(--quiet); font-weight: 600 }
.quiet { color: var(--quiet); font-size: .875rem }
.note { padding: .625rem .75rem; border-radius: .5rem; background: var(--note); font-size: .875rem }
.bad { color: var(--bad); font-weight: 600 }
label { display: block; margin-bottom: .25rem; font-weight: 600 }
input, button { min-height: 2.75rem; padding: .5rem .75rem; border: 1px solid var(--line); border-radius: .5rem; background: none; color: inherit; font: inherit }
input { width: 100%; margin-bottom: 1rem }
.buttons { display: flex; flex-wrap: wrap; gap: .75rem; margin-top: .5rem }
button { flex: 1 1 auto; font-weight: 600; cursor: pointer }
button.main { border-color: var(--main); background: var(--main); color: var(--on-main) }
:focus-visible { outline: 3px solid var(--main); outline-offset: 2px }
`;

/** They replace those of the app's `helmet`, whose defaults would break the way back to the client. */
export const PAGE_HEADERS = {
  'cache-control': 'no-store',
  // It has no `form-action`, which browsers also apply to the redirects that follow a post.
  'content-security-policy': `default-src 'none'; style-src 'sha256-${hash('sha256', STYLE, 'base64')}'; img-src data:; base-uri 'none'; frame-ancestors 'none'`,
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  // With `no-referrer`, a browser would not say where a post comes from.
  'referrer-policy': 'same-origin',
  // A host that has opened the sign-in in a popup has to keep its link to that.
  'cross-origin-opener-policy': 'unsafe-none',
};

/** HTML that is safe to send. Only `html` makes it. */
class Markup {
  constructor(readonly text: string) {}
}

type Part = Markup | Markup[] | string | false | undefined;

/** A template whose strings are escaped, for an element's text or a quoted attribute. */
function html(literals: TemplateStringsArray, ...parts: Part[]): Markup {
  const textOf = (part: Part): string =>
    typeof part === 'string'
      ? part.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`)
      : [part || []]
          .flat()
          .map(({ text }) => text)
          .join('');
  return new Markup(String.raw({ raw: literals }, ...parts.map(textOf)));
}

export function redirect(location: string): Page {
  return { status: 303, headers: { ...PAGE_HEADERS, location } };
}

interface PageSettings {
  readonly appName: string;
  readonly scopes?: Record<string, string>;
  /** Whether the app has several endpoints, so that the user is told which one is meant. */
  showsResource(): boolean;
}

/** The pages of the sign-in. They have no script, and load nothing. */
export class Pages {
  constructor(private readonly settings: PageSettings) {}

  /** The consent and the password form in one. `failed` has the name that was typed, and what went wrong. */
  password(id: string, asks: SignInRequest, failed?: { username: string; refusal: SignInRefusal }): Page {
    const form = html`<form method="post" action="${PATHS.password}?request=${id}">
      ${failed && html`<p class="bad" id="fault" role="alert">${failed.refusal.message}</p>`}
      <label for="username">Username or email</label>
      <input
        id="username"
        name="username"
        value="${failed?.username}"
        autocomplete="username"
        autocapitalize="none"
        spellcheck="false"
        required
      />
      <label for="password">Password</label>
      <input
        id="password"
        name="password"
        type="password"
        autocomplete="current-password"
        required
        ${failed && html`autofocus aria-describedby="fault"`}
      />
      ${buttons('Sign in and allow')}
    </form>`;
    return this.consentPage(asks, form, failed?.refusal);
  }

  /** The consent of a user whom the app has signed in. The form goes to a path that the app's CSRF check never sees. */
  consent(id: string, asks: SignInRequest, ticket: string): Page {
    const form = html`<form method="post" action="${PATHS.decide}?request=${id}">
      <input type="hidden" name="ticket" value="${ticket}" />
      ${buttons('Allow')}
    </form>`;
    return this.consentPage(asks, form);
  }

  error(refusal: SignInRefusal): Page {
    const { backTo } = refusal.more;
    const content = html`<h1>The sign-in did not work</h1>
      <p>${refusal.message}</p>
      ${backTo && html`<p><a href="${backTo}">Go back to ${destinationOf(new URL(backTo))}</a>, if you trust it.</p>`}
      <p class="quiet">Error: ${refusal.code}</p>`;
    return this.page('The sign-in did not work', content, refusal);
  }

  private consentPage(asks: SignInRequest, form: Markup, refusal?: SignInRefusal): Page {
    const { appName, scopes: texts = {}, showsResource } = this.settings;
    const { client, redirectHost, isLocal, resource, scopes } = asks;
    const scopeItems = scopes.map(
      (scope) => html`<li>${Object.hasOwn(texts, scope) ? texts[scope] : scope}</li>`,
    );
    const content = html`<h1>Connect <bdi>${client.name}</bdi> to your account?</h1>
      <p>${client.host && html`It comes from <strong>${client.host}</strong>. `}It will be able to:</p>
      <ul>
        <li>Use the tools of ${appName} as you${showsResource() && html`, at ${resource}`}</li>
        ${scopeItems}
      </ul>
      <p class="note">
        Access goes to ${isLocal && 'a program on this device, at '}<strong>${redirectHost}</strong>. Allow it
        only if ${isLocal ? 'you have just asked that program to connect' : 'you trust that site'}, since
        anybody can choose the name above.
      </p>
      ${form}`;
    return this.page('Connect an app', content, refusal);
  }

  private page(title: string, content: Markup, refusal?: SignInRefusal): Page {
    const { appName } = this.settings;
    const main = html`<main>
      <p class="app">${appName}</p>
      ${content}
    </main>`;
    return {
      status: refusal?.getStatus() ?? 200,
      headers: { ...PAGE_HEADERS, ...HTML_TYPE, ...refusal?.headers },
      body: htmlPage(html`${title} · ${appName}`.text, `<style>${STYLE}</style>\n${main.text}`),
    };
  }
}

/** The first button is the one that Enter presses. */
function buttons(allow: string): Markup {
  return html`<div class="buttons">
    <button class="main">${allow}</button>
    <button name="deny" value="yes" formnovalidate>Cancel</button>
  </div>`;
}
