import { Module } from '@nestjs/common';
import { defineTool, MCP_TOOLS_OPTIONS, McpToolsModule } from 'nestjs-mcp-tools';
import { boot, serve } from './support/app.js';

const settings = (name) => ({ tools: [defineTool({ name, execute: () => name })] });
const namesOf = ({ registry }) => registry.list().map(({ name }) => name);
const bootAsync = (options) =>
  boot({ root: McpToolsModule.forRootAsync({ basePackages: false, ...options }) });

describe('McpToolsModule', () => {
  class Factory {
    createMcpToolsOptions() {
      return settings('made');
    }
  }
  @Module({ providers: [Factory], exports: [Factory] })
  class ConfigModule {}

  it.each([
    [
      'useFactory',
      {
        imports: [ConfigModule],
        inject: [Factory],
        useFactory: async (factory) => factory.createMcpToolsOptions(),
      },
    ],
    ['useClass', { useClass: Factory }],
    ['useExisting', { imports: [ConfigModule], useExisting: Factory }],
  ])('takes its settings from %s', async (_form, options) => {
    expect(namesOf(await bootAsync(options))).toEqual(['made']);
  });

  it('lets a test override the settings', async () => {
    const override = (builder) => builder.overrideProvider(MCP_TOOLS_OPTIONS).useValue(settings('fake'));
    expect(namesOf(await boot({ ...settings('real'), override }))).toEqual(['fake']);
  });

  it('shares no state between two apps', async () => {
    const root = McpToolsModule.forRoot({ basePackages: false });
    const [first, second] = [await boot({ root }), await boot({ root })];
    first.registry.register(settings('mine').tools[0]);
    expect([namesOf(first), namesOf(second)]).toEqual([['mine'], []]);
  });

  it('stops the boot when it is imported without forRoot', async () => {
    await expect(boot({ root: McpToolsModule })).rejects.toThrow('Import McpToolsModule.forRoot() instead');
  });

  it('has no route with endpoints: []', async () => {
    const { url } = await serve({ endpoints: [] });
    expect((await fetch(url)).status).toBe(404);
  });

  it.each([
    [{ basePackage: './x' }, /unknown option "basePackage".*basePackages/],
    [{ limits: { timeoutMs: -1 } }, /limits.timeoutMs/],
    [{ server: { stateSecret: 'short' } }, /server.stateSecret: use at least 32/],
    [{ tools: [class Tools {}] }, /tools.0: expected a ToolCallback/],
    [{ endpoints: [{}, { path: '/mcp' }] }, /two endpoints have the same path/],
    [{ mcpServers: { a__b: { command: 'x' } } }, /mcpServers.a__b: .*Rename it/],
    [{ mcpServers: { local: { command: 'x' } } }, /mcpServers.local: .*Rename it/],
    [{ mcpServers: { a: { command: 'x', url: 'http://127.0.0.1' } } }, /mcpServers.a: it has both/],
    [{ mcpServers: { a: { url: 'nonsense' } } }, /mcpServers.a: url: expected an http/],
    [{ mcpServers: { a: { command: 'x', arg: [] } } }, /mcpServers.a: unknown option "arg"/],
    [{ modules: [McpToolsModule.forRoot({ basePackages: false })] }, /imported twice/],
  ])('names what is wrong with the options (%#)', async (options, message) => {
    await expect(boot(options)).rejects.toThrow(message);
  });

  it.each([
    [{}, /give one of useFactory/],
    [{ useFactory: () => ({}), limits: {} }, /"limits" is a setting. Return it from the factory/],
    [{ useFactory: () => ({ basePackages: './x' }) }, /"basePackages" .* Put it beside useFactory/],
  ])('says where an option of forRootAsync belongs (%#)', async (options, message) => {
    await expect(bootAsync(options)).rejects.toThrow(message);
  });
});
