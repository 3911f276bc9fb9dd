import { Injectable, UnauthorizedException } from '@nestjs/common';
import { defineTool } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { serve } from './app.js';
import { never } from './waiting.js';

export const tokenOf = (request) => request?.headers?.authorization?.replace('Bearer ', '');

/** A caller whose token is the user's name, with anything after a dot. */
export const as = (id, token = id) => ({
  request: { user: { id }, headers: { authorization: `Bearer ${token}` } },
});

/** A tool that only one user of the upstream has. */
export const toolOf = (user, name = `${user}_only`) =>
  defineTool({ name, description: 'Private', tags: [user], execute: () => `for ${user}` });

/** A real server that takes only users' tokens, and lists other tools for each. It never answers the user `hanging`. */
export async function userUpstream() {
  const seen = [];
  const refused = new Set(['refused']);
  const userOf = (request) => tokenOf(request)?.split('.')[0];
  const tools = [
    defineTool({ name: 'whoami', description: 'Who', execute: (_input, { request }) => tokenOf(request) }),
    defineTool({
      name: 'ask',
      description: 'Asks',
      execute: async (_input, context) => {
        const { content } = await context.elicit(
          `Word of ${userOf(context.request)}?`,
          z.object({ word: z.string() }),
        );
        return `${userOf(context.request)} said ${content.word}`;
      },
    }),
    toolOf('ann'),
    toolOf('bob'),
  ];
  const upstream = await serve({
    tools,
    limits: { shutdownMs: 0 },
    appOptions: { forceCloseConnections: true },
    server: { visible: ({ tags }, { request }) => tags.length === 0 || tags.includes(userOf(request)) },
    main: (app) =>
      app.use((request, response, next) => {
        const token = tokenOf(request);
        response.on('finish', () => seen.push({ token, method: request.body?.method ?? request.method }));
        if (token === 'hanging') return never();
        return !token || refused.has(token) ? response.status(401).end() : next();
      }),
  });
  const tokensFor = (...methods) =>
    seen.filter(({ method }) => methods.includes(method)).map(({ token }) => token);
  return { ...upstream, refused, tokensFor, connects: () => tokensFor('initialize', 'server/discover') };
}

/** An entry that hands each caller's token on. */
export const perUserEntry = (url, more) => ({
  url,
  perUser: { key: ({ request }) => request?.user?.id },
  headers: ({ request }) => ({ Authorization: request.headers.authorization }),
  ...more,
});

/** Signs a gateway's caller in, by the name in the token. */
@Injectable()
export class SignInGuard {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    if (!tokenOf(request)) throw new UnauthorizedException();
    request.user = { id: tokenOf(request).split('.')[0] };
    return true;
  }
}
