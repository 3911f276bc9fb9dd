import { createHmac, randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import {
  Controller,
  Get,
  Injectable,
  Post,
  Query,
  Redirect,
  Req,
  UnauthorizedException,
  UseGuards,
} from '@nestjs/common';
import cookieParser from 'cookie-parser';
import { doubleCsrf } from 'csrf-csrf';
import session from 'express-session';
import helmet from 'helmet';
import { EnableTool, McpToolsModule, RouteTool, Tool, ToolCtx } from 'nestjs-mcp-tools';
import { McpSignInModule } from 'nestjs-mcp-tools/sign-in';
import { CLIENTS, connect, post, requestOf, textOf } from '../support/clients.js';
import { bearer, newBrowser, newClient } from '../support/oauth-by-hand.js';
import { freePort } from '../support/processes.js';
import { listen } from '../support/shop.js';

// An app with a cookie session and a CSRF check on every post, and the `actAs` that the manual gives for it.
const SECRET = 'the secret of the session cookie';
const { doubleCsrfProtection, generateCsrfToken } = doubleCsrf({
  getSecret: () => SECRET,
  getSessionIdentifier: (request) => request.sessionID,
  cookieName: 'csrf',
});

@Injectable()
class SessionGuard {
  canActivate(context) {
    if (context.switchToHttp().getRequest().session.userId) return true;
    throw new UnauthorizedException();
  }
}

@Controller()
class NotesController {
  @Get('login')
  @Redirect()
  login(@Query('returnTo') url: string, @Req() request) {
    request.session.userId = 'ann';
    return { url };
  }

  @Post('notes')
  @UseGuards(SessionGuard)
  @RouteTool({ name: 'add_note', confirm: true })
  add(@Req() { session, headers }) {
    return `${session.userId} added a note with ${headers.cookie} and ${headers['x-csrf-token']}`;
  }

  @Post('exports')
  @UseGuards(SessionGuard)
  @RouteTool({ name: 'export_notes', task: true })
  export(@Req() { session }) {
    return `the notes of ${session.userId}`;
  }
}

@EnableTool()
class NoteTools {
  @Tool({ task: true })
  @UseGuards(SessionGuard)
  count_notes(@ToolCtx() { request }) {
    return `${request.session.userId} has 3`;
  }
}

async function signedIn() {
  const sessions = new session.MemoryStore();
  const save = promisify(sessions.set.bind(sessions));
  const actAs = async ({ subject }) => {
    const id = randomUUID();
    await save(id, {
      userId: subject,
      cookie: { originalMaxAge: 300_000, expires: new Date(Date.now() + 300_000) },
    });
    const signature = createHmac('sha256', SECRET).update(id).digest('base64').replace(/=+$/, '');
    const csrf = generateCsrfToken({ sessionID: id, cookies: {} }, { cookie() {} });
    return {
      headers: {
        cookie: `connect.sid=${encodeURIComponent(`s:${id}.${signature}`)}; csrf=${csrf}`,
        'x-csrf-token': csrf,
      },
    };
  };
  const port = await freePort();
  const imports = [
    McpToolsModule.forRoot({ basePackages: false, server: { actAs } }),
    McpSignInModule.forRoot({
      url: `http://127.0.0.1:${port}`,
      decorators: [UseGuards(SessionGuard)],
      loginUrl: '/login',
      userId: (request) => request.session.userId,
    }),
  ];
  const main = (app) =>
    app
      .use(
        helmet(),
        session({ store: sessions, secret: SECRET, resave: false, saveUninitialized: false, rolling: true }),
      )
      .use(cookieParser(), doubleCsrfProtection);
  const { origin, url } = await listen(
    { imports, controllers: [NotesController], providers: [NoteTools] },
    { port, main },
  );
  const [client, browser] = [await newClient(origin), newBrowser(origin)];
  const { leftFor } = await browser.submit(await browser.open(client.link()));
  return { origin, url, browser, headers: bearer(await client.exchange(leftFor.searchParams.get('code'))) };
}

describe('an app with a cookie session and a CSRF check', () => {
  it.each(CLIENTS)('serves a %s client in a route, after a question and in jobs', async (kind) => {
    const { url, headers } = await signedIn();
    const client = await connect(kind, url, { headers, onElicit: () => ({ action: 'accept', content: {} }) });
    expect(textOf(await client.call('add_note'))).toBe(
      'ann added a note with connect.sid=[withheld]; csrf=[withheld] and [withheld]',
    );
    expect(textOf(await client.call('export_notes'))).toBe('the notes of ann');
    expect(textOf(await client.call('count_notes'))).toBe('ann has 3');
  });

  it("gives a client no cookie, takes none of the browser's, and still checks its own posts", async () => {
    const { origin, url, headers, browser } = await signedIn();
    const listed = await post(url, requestOf('modern', 'tools/list'), { headers });
    expect([listed.status, listed.headers.getSetCookie()]).toEqual([200, []]);
    const byCookie = await browser.open(url, { method: 'POST' });
    expect([byCookie.status, byCookie.headers.get('www-authenticate')]).toEqual([
      401,
      expect.stringContaining('resource_metadata'),
    ]);
    expect((await browser.open(`${origin}/notes`, { method: 'POST' })).status).toBe(403);
  });
});
