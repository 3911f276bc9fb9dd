import { Test, type TestingModuleBuilder } from '@nestjs/testing';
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
