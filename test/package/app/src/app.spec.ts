import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { McpSignInModule } from 'nestjs-mcp-tools/sign-in';
import { createMcpTestClient } from 'nestjs-mcp-tools/testing';
import { AppModule } from './app.module.js';
import { GreetingTools } from './tools/greeting.tools.js';

async function greeting(builder: TestingModuleBuilder) {
  const moduleRef = await builder.compile();
  const client = await createMcpTestClient(moduleRef);
  const { content } = await client.callTool({ name: 'greet', arguments: { name: 'ann' } });
  await moduleRef.close();
  return content;
}

it('scans, serves, and calls a remote tool', async () => {
  expect(await greeting(Test.createTestingModule({ imports: [AppModule] }))).toEqual([
    { type: 'text', text: 'HELLO ANN' },
  ]);
}, 60_000);

it('overrides a scanned class', async () => {
  const builder = Test.createTestingModule({ imports: [AppModule] })
    .overrideProvider(GreetingTools)
    .useValue({ greet: () => 'fake' });
  expect(await greeting(builder)).toEqual([{ type: 'text', text: 'fake' }]);
}, 60_000);

it('boots with the sign-in where Jest cannot load its ES module, and otherwise names the missing package', async () => {
  const signIn = McpSignInModule.forRoot({ url: 'http://localhost:3000', checkPassword: () => undefined });
  const app = (
    await Test.createTestingModule({ imports: [AppModule, signIn] }).compile()
  ).createNestApplication();
  const outcome = await app.init().then(() => 'booted', String);
  await app.close();
  expect(outcome).toContain(process.env.JEST_WORKER_ID ? 'booted' : 'npm install oidc-provider');
}, 60_000);
