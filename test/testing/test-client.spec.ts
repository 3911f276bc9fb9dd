import { Injectable, UseGuards } from '@nestjs/common';
import { EnableTool, InjectTool, MCP_TOOLS_OPTIONS, Tool, ToolCtx } from 'nestjs-mcp-tools';
import { createMcpTestClient, fakeMcpServer } from 'nestjs-mcp-tools/testing';
import { compile } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { ERAS, textOf } from '../support/clients.js';

@Injectable()
class Prices {
  of() {
    return 'real';
  }
}

class AdminGuard {
  canActivate(context) {
    return context.switchToHttp().getRequest().user?.admin === true;
  }
}

@EnableTool()
class Tools {
  @InjectTool('crm__find') find;
  constructor(private readonly prices: Prices) {}

  @Tool() price() {
    return this.prices.of();
  }
  @Tool() @UseGuards(AdminGuard) static wipe(@ToolCtx() context) {
    return context.confirm('Sure?');
  }
  @Tool() customer() {
    return this.find.execute();
  }
}

describe.each(ERAS)('createMcpTestClient (%s)', (protocol) => {
  async function start(override = (builder) => builder, options = {}) {
    const mcpServers = { crm: fakeMcpServer([{ name: 'find', execute: () => 'Ann' }]) };
    const { moduleRef } = await compile({
      providers: [Tools, Prices],
      mcpServers: { crm: { command: 'never-started', required: true } },
      override: (builder) => override(builder.overrideProvider(MCP_TOOLS_OPTIONS).useValue({ mcpServers })),
    });
    afterTest(() => moduleRef.close());
    const client = await createMcpTestClient(moduleRef, {
      protocol,
      onElicit: () => ({ action: 'accept' }),
      ...options,
    });
    expect(client.getProtocolEra()).toBe(protocol);
    return async (name) => textOf(await client.callTool({ name }));
  }

  it('respects overrideProvider and overrideGuard, and reaches a fake remote server', async () => {
    const call = await start((builder) =>
      builder
        .overrideProvider(Prices)
        .useValue({ of: () => 'fake' })
        .overrideGuard(AdminGuard)
        .useValue({ canActivate: () => true }),
    );
    expect([await call('price'), await call('wipe'), await call('customer')]).toEqual([
      'fake',
      'true',
      'Ann',
    ]);
  });

  it('runs the real guards on the given request', async () => {
    expect(await (await start(undefined, { request: { user: {} } }))('wipe')).toBe('Forbidden resource');
    expect(await (await start(undefined, { request: { user: { admin: true } } }))('wipe')).toBe('true');
  });
});
