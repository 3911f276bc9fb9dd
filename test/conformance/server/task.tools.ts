import { setTimeout as sleep } from 'node:timers/promises';
import { EnableTool, Tool, ToolCtx, ToolError } from 'nestjs-mcp-tools';
import { z } from 'zod';

/** What the `tasks-` scenarios call. */
@EnableTool()
export class TaskTools {
  @Tool({ description: 'Greets at once' })
  greet(name: string) {
    return `Hello, ${name}!`;
  }

  @Tool({ description: 'Takes its time', task: true, inputSchema: z.object({ seconds: z.number() }) })
  slow_compute({ seconds }, @ToolCtx() { signal }) {
    return sleep(seconds * 1000, 'Computed', { signal });
  }

  @Tool({ description: 'Reports an error', task: 'required' })
  failing_job() {
    throw new ToolError('The job has failed.');
  }

  @Tool({ description: 'Crashes', task: true })
  protocol_error_job() {
    throw new Error('This crash is intended.');
  }

  @Tool({ description: 'Asks before it deletes', task: true })
  async confirm_delete(filename: string, @ToolCtx() { confirm }) {
    return (await confirm(`Delete ${filename}?`)) ? 'Deleted' : 'Kept';
  }

  @Tool({ description: 'Asks two things at once', task: true })
  multi_input(@ToolCtx() { confirm, elicit }) {
    return Promise.all([elicit('Your name?', z.object({ name: z.string() })), confirm('Go on?')]);
  }
}
